# cohort::nccl, the communicator for GPUs. It loads NCCL at run time, so a build needs none of it.
# Where there is one in NCCL_ROOT or in the toolkit, programs also look for it there.
find_file(COHORT_NCCL libnccl.so.2 HINTS ${NCCL_ROOT} $ENV{NCCL_ROOT} ${CUDAToolkit_LIBRARY_DIR}
          PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH)
mark_as_advanced(COHORT_NCCL)
cmake_path(GET COHORT_NCCL PARENT_PATH cohort_folder)
if(COHORT_NCCL AND NOT cohort_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  set(cohort_nccl_path "-Wl,-rpath,${cohort_folder}")
endif()
cohort_component(nccl LINK cohort::core ALSO ${CMAKE_DL_LIBS} ${cohort_nccl_path})
