# For `run`: one source of tests, built on its own copy of the headers.
if(COHORT_FAULTY_TEST)
  add_executable(test-faulty ${COHORT_FAULTY_TEST})
  target_include_directories(test-faulty BEFORE PRIVATE ${PROJECT_BINARY_DIR}/faulty)
  target_link_libraries(test-faulty PRIVATE test-support test-light)
  target_precompile_headers(test-faulty REUSE_FROM test-precompiled)
elseif(NOT COHORT_SANITIZE)
  cohort_pytest(faults PATH faults/test_faults.py)
endif()
