# A project of its own: a backend, its conformance check and its benchmark. See docs/backends.md.
cmake_minimum_required(VERSION 3.22)
project(custom_backend LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(COHORT_CHECKOUT ${CMAKE_CURRENT_SOURCE_DIR}/../.. CACHE PATH "A checkout of cohort")
add_subdirectory(${COHORT_CHECKOUT} cohort)
find_package(OpenMP REQUIRED)

add_executable(check check.cpp)
target_link_libraries(check PRIVATE cohort::core OpenMP::OpenMP_CXX)

find_package(benchmark)
if(benchmark_FOUND)
  add_executable(bench bench.cpp)
  target_include_directories(bench PRIVATE ${COHORT_CHECKOUT}/bench)
  target_link_libraries(bench PRIVATE cohort::core OpenMP::OpenMP_CXX benchmark::benchmark_main)
endif()
