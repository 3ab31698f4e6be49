# One test program for each folder, which mirrors a folder of include/cohort.
find_package(Catch2 QUIET)
if(NOT Catch2_FOUND OR NOT TARGET cohort::io OR NOT TARGET cohort::eigen)
  message(STATUS "cohort: the tests are off; they need Catch2, cohort::io and cohort::eigen")
  return()
endif()

add_library(test-support STATIC support/main.cpp)
target_include_directories(test-support PUBLIC .)
target_link_libraries(test-support PUBLIC cohort::io cohort::eigen Catch2::Catch2)
target_compile_definitions(test-support PUBLIC
                           COHORT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
# The tests spend longer in the compiler than running.
target_compile_options(test-support PUBLIC -O1)

# A folder's files are compiled as one, so that its templates are instantiated once.
function(cohort_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(sources)
    add_executable(test-${folder} ${sources})
    target_link_libraries(test-${folder} PRIVATE test-support)
    set_target_properties(test-${folder} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    add_test(NAME ${folder} COMMAND test-${folder})
  endif()
endfunction()

foreach(folder core backend experience advantage loss model text data rollout io)
  cohort_test(${folder})
endforeach()
