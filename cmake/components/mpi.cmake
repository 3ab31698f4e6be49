# cohort::mpi, the communicator for many processes and machines.
if(NOT DEFINED MPI_CXX_SKIP_MPICXX)
  set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "Leave out MPI's old C++ bindings")
endif()
cohort_find(MPI::MPI_CXX MPI COMPONENTS CXX)
set(cohort_mpi_library MPI::MPI_CXX)
if(DEFINED MPI_CXX_FOUND AND NOT MPI_CXX_FOUND)  # a search that fails defines the target too
  set(cohort_mpi_library MPI-NOTFOUND)
endif()
cohort_component(mpi LINK cohort::core ${cohort_mpi_library} NEEDS "MPI, such as Open MPI or MPICH")
