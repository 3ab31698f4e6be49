# For `run`: one source of tests, built on its own copy of the headers.
if(COHORT_FAULTY_TEST)
  # It is header-only, so that a fault reaches all the code.
  add_executable(test-faulty ${COHORT_FAULTY_TEST})
  target_include_directories(test-faulty BEFORE PRIVATE ${PROJECT_BINARY_DIR}/faulty)
  target_compile_options(test-faulty PRIVATE -O0)
  target_link_libraries(test-faulty PRIVATE test-support)
elseif(NOT COHORT_SANITIZE)
  cohort_pytest(faults PATH faults/test_faults.py)
  cohort_test(faults-caught SLOW COMMAND ${CMAKE_CURRENT_LIST_DIR}/run advantage/peers_test.cpp)
endif()
