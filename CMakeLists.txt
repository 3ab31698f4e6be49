cmake_minimum_required(VERSION 3.22)
project(cohort VERSION 0.0.1 LANGUAGES CXX
        DESCRIPTION "Reinforcement-learning post-training of language models")

option(COHORT_BUILD_EXAMPLES "Build the trainer and the other examples" ${PROJECT_IS_TOP_LEVEL})
option(COHORT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(COHORT_BUILD_BENCH "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Targets.cmake)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Development.cmake)
endif()
if(COHORT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(COHORT_BUILD_BENCH)
  add_subdirectory(bench)
endif()
if(COHORT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
