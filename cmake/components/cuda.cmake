# cohort::cuda, the tuned GPU backend. Sources that include it must be compiled by nvcc.
cohort_find(CUDA::cudart_static CUDAToolkit 12)
set(cohort_cuda_runtime CUDA::cudart_static)
if(NOT TARGET CUDA::cublas)
  set(cohort_cuda_runtime CUDA::cublas)  # missing, which turns the component off
endif()
cohort_component(cuda LINK cohort::core ${cohort_cuda_runtime}
                 NEEDS "the CUDA Toolkit, 12 or later, with cuBLAS")
if(TARGET cohort::cuda)
  get_target_property(cohort_target cohort::cuda ALIASED_TARGET)
  if(NOT cohort_target)
    set(cohort_target cohort::cuda)
  endif()
  # CMake knows C++20 for nvcc only from 3.25.2 on. cuBLAS is loaded at run time, from this folder.
  target_compile_options(${cohort_target} INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  target_link_libraries(${cohort_target} INTERFACE ${CMAKE_DL_LIBS})
  target_link_options(${cohort_target} INTERFACE "LINKER:-rpath=$<TARGET_FILE_DIR:CUDA::cublas>")
endif()
