# The trainer, `cohort`. All the work is in the library, so this is compiled as one, unoptimised.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cohort-cli ${sources})
set_target_properties(cohort-cli PROPERTIES OUTPUT_NAME cohort UNITY_BUILD ON
                                            UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(cohort-cli PRIVATE COHORT_VERSION="${PROJECT_VERSION}")
target_link_libraries(cohort-cli PRIVATE example-backends CLI11::CLI11 fmt::fmt)
target_compile_options(cohort-cli PRIVATE $<$<CONFIG:Release>:-O0>)
if(TARGET cohort::parquet)
  target_compile_definitions(cohort-cli PRIVATE COHORT_WITH_PARQUET)
  target_link_libraries(cohort-cli PRIVATE cohort::parquet)
endif()
