# cohort::nccl, the communicator for GPUs. NCCL_ROOT names an installation that is not found.
cohort_find(CUDA::toolkit CUDAToolkit)
if(TARGET CUDA::toolkit AND NOT TARGET NCCL::nccl)
  set(cohort_hints ${NCCL_ROOT} $ENV{NCCL_ROOT} ${CUDAToolkit_BIN_DIR}/..)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${cohort_hints} PATH_SUFFIXES include)
  find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 HINTS ${cohort_hints} PATH_SUFFIXES lib lib64)
  if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
    add_library(NCCL::nccl UNKNOWN IMPORTED GLOBAL)
    set_target_properties(NCCL::nccl PROPERTIES IMPORTED_LOCATION ${NCCL_LIBRARY}
                          INTERFACE_INCLUDE_DIRECTORIES ${NCCL_INCLUDE_DIR})
  endif()
endif()
cohort_component(nccl LINK cohort::core CUDA::toolkit NCCL::nccl
                 NEEDS "the CUDA toolkit and NCCL 2.13 or later")
