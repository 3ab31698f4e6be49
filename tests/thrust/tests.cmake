# Thrust comes with the CUDA toolkit, or alone as libthrust-dev.
if(TARGET cohort::thrust AND TARGET OpenMP::OpenMP_CXX)
  add_executable(test-thrust ${CMAKE_CURRENT_LIST_DIR}/host_systems.cpp)
  target_compile_options(test-thrust PRIVATE -Og)
  target_link_libraries(test-thrust PRIVATE test-support gpu-reference cohort::thrust)
  # Threads that spin at OpenMP's barriers would starve the tests beside them.
  cohort_test(thrust COMMAND ${CMAKE_COMMAND} -E env OMP_NUM_THREADS=3 OMP_WAIT_POLICY=passive
                             $<TARGET_FILE:test-thrust>)
else()
  cohort_test(thrust COMMAND ${CMAKE_COMMAND} -E echo "skipped: Thrust or OpenMP is not installed")
  set_tests_properties(thrust PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
endif()
