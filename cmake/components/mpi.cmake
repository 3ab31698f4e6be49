# cohort::mpi, the communicator for many processes and machines.
if(NOT DEFINED MPI_CXX_SKIP_MPICXX)
  set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "Leave out MPI's old C++ bindings")
endif()
cohort_find(MPI::MPI_CXX MPI COMPONENTS CXX)
cohort_component(mpi LINK cohort::core MPI::MPI_CXX NEEDS "MPI, such as Open MPI or MPICH")
