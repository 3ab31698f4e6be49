# Without a GPU, test-gpu is compiled and linked, checks that cuBLAS loads, and is skipped.
add_subdirectory(${CMAKE_CURRENT_LIST_DIR})
if(cohort_NVCC)
  cohort_test(gpu COMMAND test-gpu check)
  set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 77)
else()
  cohort_test(gpu COMMAND ${CMAKE_COMMAND} -E echo "skipped: this build has no CUDA")
  set_tests_properties(gpu PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
endif()

add_executable(nccl-user gpu/nccl_user.cpp)
target_include_directories(nccl-user PRIVATE .)
target_compile_options(nccl-user PRIVATE -O0)
target_link_libraries(nccl-user PRIVATE cohort::nccl)
if(NOT COHORT_SANITIZE)
  cohort_pytest(nccl PATH gpu/test_nccl.py)
  list(JOIN CUDAToolkit_INCLUDE_DIRS : includes)
  set_property(TEST nccl APPEND PROPERTY ENVIRONMENT COHORT_NCCL=${COHORT_NCCL}
               COHORT_CUDA_INCLUDES=${includes})
endif()

# `--backend cuda`. These tests hide the GPUs, but for those that need one.
cohort_pytest(cuda_programs PATH gpu/test_programs.py)
set_property(TEST cuda_programs APPEND PROPERTY ENVIRONMENT COHORT_NVCC=${cohort_NVCC})
if(NOT COHORT_SANITIZE)
  cohort_pytest(cuda_builds SLOW PATH project/test_cuda_builds.py)
endif()
