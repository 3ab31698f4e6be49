# A project of its own: a backend on libtorch, its check and its benchmark. See docs/backends.md.
cmake_minimum_required(VERSION 3.22)
project(libtorch_backend LANGUAGES CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(COHORT_CHECKOUT ${CMAKE_CURRENT_SOURCE_DIR}/../.. CACHE PATH "A checkout of cohort")
set(TORCH_HOME "" CACHE PATH "An unpacked libtorch, or the folder of Python's torch package")
add_subdirectory(${COHORT_CHECKOUT} cohort)
find_package(OpenMP REQUIRED)

# find_package(Torch) would ask for CUDA wherever libtorch was built with it.
find_library(torch_cpu torch_cpu HINTS ${TORCH_HOME}/lib REQUIRED)
find_library(c10 c10 HINTS ${TORCH_HOME}/lib REQUIRED)
add_library(torch_backend INTERFACE)
target_include_directories(torch_backend SYSTEM INTERFACE ${TORCH_HOME}/include)
target_include_directories(torch_backend INTERFACE . ${COHORT_CHECKOUT}/bench)
target_link_libraries(torch_backend INTERFACE cohort::core ${torch_cpu} ${c10} OpenMP::OpenMP_CXX)
target_compile_options(torch_backend INTERFACE -Wall -Wextra -march=native)  # for the generic ops

add_executable(check check.cpp)
target_link_libraries(check PRIVATE torch_backend)

if(TARGET cohort::eigen AND TARGET cohort::io)
  add_executable(bench-backends EXCLUDE_FROM_ALL ${COHORT_CHECKOUT}/bench/backends/step.cpp)
  target_link_libraries(bench-backends PRIVATE torch_backend cohort::eigen cohort::io)
endif()
