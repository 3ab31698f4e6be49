# Without a GPU, test-gpu is compiled and linked, and says that there is none. ./run has the rest of
# its sections.
add_subdirectory(${CMAKE_CURRENT_LIST_DIR})
function(cohort_skip name reason)
  cohort_test(${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: ")
endfunction()

if(cohort_NVCC)
  cohort_test(gpu SLOW COMMAND test-gpu kernels)
  set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 77)
else()
  cohort_skip(gpu "this build has no CUDA")
endif()

if(cohort_NVCC AND TARGET cohort-cli AND NOT CMAKE_CUDA_ARCHITECTURES)
  cohort_pytest(machine_code PATH gpu/test_machine_code.py REQUIREMENTS gpu/requirements.txt)
  set_property(TEST machine_code APPEND PROPERTY ENVIRONMENT CUDACXX=${CMAKE_CUDA_COMPILER})
else()
  cohort_skip(machine_code "this build has no trainer with kernels for sm_80 and sm_90")
endif()

add_executable(nccl-user gpu/nccl_user.cpp)
target_include_directories(nccl-user PRIVATE .)
target_compile_options(nccl-user PRIVATE -O0)
target_link_libraries(nccl-user PRIVATE cohort::nccl)
if(NOT COHORT_SANITIZE)
  cohort_pytest(gpu_run PATH gpu/test_run.py)
  cohort_pytest(nccl PATH gpu/test_nccl.py)
  list(JOIN CUDAToolkit_INCLUDE_DIRS : includes)
  set_property(TEST nccl APPEND PROPERTY ENVIRONMENT COHORT_NCCL=${COHORT_NCCL}
               COHORT_CUDA_INCLUDES=${includes})
endif()

# `--backend cuda`. Without a GPU it is skipped, and tests/emulated runs it on the emulation.
cohort_pytest(cuda_programs PATH gpu/test_programs.py)
if(NOT COHORT_SANITIZE)
  cohort_pytest(cuda_builds SLOW PATH project/test_cuda_builds.py)
endif()
