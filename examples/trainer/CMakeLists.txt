# The trainer, `cohort`.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cohort-cli ${sources})
# Nearly all the run time is in the engines. The rest is compiled as one, and lightly optimised,
# which halves the build.
set_target_properties(cohort-cli PROPERTIES OUTPUT_NAME cohort UNITY_BUILD ON
                                            UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(cohort-cli PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(engine_cpu.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(engine_portable.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
set_source_files_properties(engine_cpu.cpp engine_portable.cpp parquet.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(cohort-cli PRIVATE COHORT_VERSION="${PROJECT_VERSION}"
                           $<$<TARGET_EXISTS:cohort::eigen>:COHORT_WITH_EIGEN>)
target_link_libraries(cohort-cli PRIVATE example-ranks CLI11::CLI11 fmt::fmt ${yaml}
                                         $<TARGET_NAME_IF_EXISTS:cohort::eigen>)
if(TARGET cohort::parquet)
  set_source_files_properties(parquet.cpp PROPERTIES
                              COMPILE_DEFINITIONS COHORT_WITH_PARQUET)
  target_link_libraries(cohort-cli PRIVATE cohort::parquet)
endif()
cohort_add_cuda_engine(cohort-cli engine_cuda.cu)
