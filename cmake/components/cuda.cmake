# cohort::cuda, the tuned GPU backend. Sources that include it must be compiled by nvcc.
cohort_find(CUDA::cudart_static CUDAToolkit 12)
if(NOT TARGET CUDA::cudart_static AND CUDAToolkit_BIN_DIR)
  # CMake insists on libcudart.so, which we do not use and which NVIDIA's wheels lack.
  find_library(CUDA_CUDART cudart_static HINTS ${CUDAToolkit_BIN_DIR}/.. PATH_SUFFIXES lib lib64)
  cohort_find(CUDA::cudart_static CUDAToolkit 12)
endif()
cohort_component(cuda LINK cohort::core CUDA::cudart_static NEEDS "the CUDA Toolkit, 12 or later")
if(TARGET cohort::cuda)
  get_target_property(cohort_target cohort::cuda ALIASED_TARGET)
  if(NOT cohort_target)
    set(cohort_target cohort::cuda)
  endif()
  # CMake knows C++20 for nvcc only from 3.25.2 on.
  target_compile_options(${cohort_target} INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
endif()
