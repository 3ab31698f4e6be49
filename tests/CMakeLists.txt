# The tests. Plain `ctest` runs the quick ones, and `ctest -C Full` all of them.
find_package(Catch2 QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(httplib QUIET IMPORTED_TARGET cpp-httplib)
endif()
cohort_return_without("the tests" Catch2::Catch2 PkgConfig::httplib cohort::io cohort::eigen
                      cohort::dlpack)

add_library(test-support STATIC support/main.cpp)
target_include_directories(test-support PUBLIC .)
target_link_libraries(test-support PUBLIC cohort::io cohort::eigen cohort::dlpack Catch2::Catch2
                                          PkgConfig::httplib)
target_compile_definitions(test-support PUBLIC
                           COHORT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

# The tests spend longer in the compiler than running. Only these folders compute enough to be worth
# optimising, and the others share one parse of Catch2 and nlohmann/json.
set(optimised backend data kernels loss model rewards text)
target_compile_options(test-support PRIVATE -O0 INTERFACE -O1)
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(test-precompiled OBJECT ${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp)
add_library(test-light INTERFACE)
target_compile_options(test-light INTERFACE -O0)
target_link_libraries(test-precompiled PRIVATE test-support test-light)
set(catch <catch2/catch.hpp>)
if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  set(catch <catch2/catch_all.hpp>)
endif()
target_precompile_headers(test-precompiled PRIVATE ${catch} <nlohmann/json.hpp> <fstream> <future>
                                                   <set> <span> <thread> <variant>)

set(environment COHORT_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                COHORT_CACHE=${PROJECT_BINARY_DIR}/cache
                PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support:${CMAKE_CURRENT_SOURCE_DIR}/reference
                COHORT_CXX=${CMAKE_CXX_COMPILER}
                "COHORT_INCLUDES=$<JOIN:$<TARGET_PROPERTY:test-support,INCLUDE_DIRECTORIES>,:>")
# uv leaves packages uncompiled, and compiling PyTorch at every import takes half a minute.
list(APPEND environment PYTHONPYCACHEPREFIX=${PROJECT_BINARY_DIR}/bytecode PYTHONDONTWRITEBYTECODE=)
if(COHORT_SANITIZE)
  list(APPEND environment COHORT_SANITIZED=1)
endif()

# cohort_test(NAME [SLOW] COMMAND ...). `SLOW` keeps a test for `ctest -C Full`.
function(cohort_test name)
  cmake_parse_arguments(arg "SLOW" "" "COMMAND" ${ARGN})
  if(arg_SLOW)
    set(only CONFIGURATIONS Full)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND} ${only})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 3600)
endfunction()

# cohort_pytest(NAME [SLOW] PATH path [REQUIREMENTS file] [WITH_SLOW_CASES]), with paths from tests/.
# Tests with the same requirements share a virtual environment. With `WITH_SLOW_CASES`, the cases
# marked `slow` are a slow test of their own, NAME-slow.
function(cohort_pytest name)
  cmake_parse_arguments(arg "WITH_SLOW_CASES" "PATH;REQUIREMENTS" "" ${ARGN})
  set(here ${CMAKE_CURRENT_SOURCE_DIR})
  set(runner ${here}/support/pytest)
  if(arg_REQUIREMENTS)
    string(MAKE_C_IDENTIFIER ${arg_REQUIREMENTS} venv)
    set(runner ${here}/support/pytest-with ${PROJECT_BINARY_DIR}/venvs/${venv}
               ${here}/${arg_REQUIREMENTS})
  endif()
  set(command ${runner} ${here}/${arg_PATH})
  if(arg_WITH_SLOW_CASES)
    cohort_test(${name}-slow SLOW COMMAND ${command} -m slow)
    list(APPEND command -m "not slow")
  endif()
  cohort_test(${name} ${arg_UNPARSED_ARGUMENTS} COMMAND ${command})
endfunction()

# One Catch2 program for each folder, which mirrors a folder of include/cohort. Its files are
# compiled as one, so that templates are instantiated once.
file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  if(NOT TARGET test-${name})
    add_executable(test-${name})
    target_link_libraries(test-${name} PRIVATE test-support)
    if(NOT name IN_LIST optimised)
      target_link_libraries(test-${name} PRIVATE test-light)
      target_precompile_headers(test-${name} REUSE_FROM test-precompiled)
    endif()
    set_target_properties(test-${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    cohort_test(${name} COMMAND test-${name})
  endif()
  target_sources(test-${name} PRIVATE ${source})
  file(STRINGS ${source} slow_cases REGEX "\\[\\.slow\\]")
  if(slow_cases AND NOT TEST ${name}-slow)
    cohort_test(${name}-slow SLOW COMMAND test-${name} "[slow]")
  endif()
endforeach()

# The tests in which threads meet, for the preset `threads`.
if(COHORT_SANITIZE STREQUAL thread)
  add_executable(test-threads backend/resources_test.cpp engines/run_ahead_test.cpp
                 experience/buffers_test.cpp model/sampler_test.cpp rollout/concurrency_test.cpp)
  target_link_libraries(test-threads PRIVATE test-support)
  set_target_properties(test-threads PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  cohort_test(threads COMMAND test-threads)
endif()

cohort_pytest(cli PATH cli)

# A folder whose tests need more than that says so in its own tests.cmake.
file(GLOB scripts CONFIGURE_DEPENDS */tests.cmake)
foreach(script IN LISTS scripts)
  include(${script})
endforeach()

# The rest build programs of their own, or check the sources, so sanitizers add nothing to them.
if(COHORT_SANITIZE)
  return()
endif()

cohort_test(neon COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/neon/run ${CMAKE_CURRENT_BINARY_DIR}/neon)
foreach(name layers docs packaging backend_errors custom_backend benchmarks requirements)
  cohort_pytest(${name} PATH project/test_${name}.py)
endforeach()
cohort_pytest(headers SLOW PATH project/test_headers.py)
if(TARGET benchmarks)
  cohort_pytest(workloads SLOW PATH project/test_workloads.py)
endif()

# Each peers/NAME.cpp is a program, peer-NAME, for the checks against the Python peers.
add_custom_target(peers)
file(GLOB sources CONFIGURE_DEPENDS peers/*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(peer-${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(peer-${name} PRIVATE cohort::io cohort::eigen)
  target_include_directories(peer-${name} PRIVATE .)
  add_dependencies(peers peer-${name})
endforeach()
cohort_pytest(peers SLOW PATH peers)
