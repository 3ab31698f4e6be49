# Many ranks, under real MPI. Without it the tests skip, and say so.
if(COHORT_SANITIZE)  # MPI's own leaks would drown ours
  return()
endif()
if(TARGET cohort::mpi)
  add_executable(ranks dist/ranks.cpp)
  target_include_directories(ranks PRIVATE .)
  target_compile_options(ranks PRIVATE -O1)
  target_link_libraries(ranks PRIVATE cohort::io cohort::mpi)
endif()
cohort_pytest(ranks PATH dist/test_ranks.py)
cohort_pytest(ranks-real-model SLOW PATH dist/test_real_model.py)
cohort_pytest(cluster-table PATH dist/test_table.py)
