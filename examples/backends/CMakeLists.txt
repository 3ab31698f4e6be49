# The engines that the trainer and the server share. Without MPI they run on one rank.
option(COHORT_REFERENCE_ENGINES "Give the programs the slow backends serial and eigen" ON)
option(COHORT_MPI "Let the programs run on many ranks, where MPI is installed" ON)

add_library(example-backends STATIC backends.cpp)
target_include_directories(example-backends PUBLIC ..)
target_link_libraries(example-backends PUBLIC cohort::io cohort::compiled)
target_compile_options(example-backends PRIVATE
                       "$<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:${cohort_LIGHT}>")
if(COHORT_MPI AND TARGET cohort::mpi)
  target_link_libraries(example-backends PRIVATE cohort::mpi)
  target_compile_definitions(example-backends PRIVATE COHORT_WITH_MPI)
endif()
if(COHORT_REFERENCE_ENGINES)
  target_sources(example-backends PRIVATE reference.cpp)
  target_link_libraries(example-backends PRIVATE $<TARGET_NAME_IF_EXISTS:cohort::eigen>)
  target_compile_definitions(example-backends PRIVATE COHORT_WITH_REFERENCE_ENGINES
                             $<$<TARGET_EXISTS:cohort::eigen>:COHORT_WITH_EIGEN>)
endif()

# What `--backend cuda` is. The tests link the programs with others too.
add_library(example-no-cuda OBJECT EXCLUDE_FROM_ALL no_cuda.cpp)
target_compile_options(example-no-cuda PRIVATE -O0)
target_link_libraries(example-no-cuda PRIVATE example-backends)
if(cohort_NVCC)
  add_library(example-cuda OBJECT cuda.cu)
  target_link_libraries(example-cuda PRIVATE example-backends cohort::cuda cohort::nccl)
else()
  add_library(example-cuda ALIAS example-no-cuda)
endif()
