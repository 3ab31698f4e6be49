# The example programs. custom_backend/ is a project of its own.
cohort_return_without("the examples" cohort::io)

# Each NAME.cpp here is a program, example-NAME.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example-${name} ${source})
  target_link_libraries(example-${name} PRIVATE cohort::io)
endforeach()

find_package(CLI11 QUIET)
find_package(fmt QUIET)
find_package(yaml-cpp QUIET)
set(yaml yaml-cpp::yaml-cpp)
if(TARGET yaml-cpp)  # its name before version 0.8
  set(yaml yaml-cpp)
endif()
cohort_return_without("the trainer" CLI11::CLI11 fmt::fmt ${yaml})

file(GLOB sources CONFIGURE_DEPENDS trainer/*.cpp)
if(sources)
  add_executable(cohort-cli ${sources})
  # Nearly all the run time is in the engines. The rest is compiled as one, and lightly optimised,
  # which halves the build.
  set_target_properties(cohort-cli PROPERTIES OUTPUT_NAME cohort UNITY_BUILD ON
                                              UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(cohort-cli PRIVATE $<$<CONFIG:Release>:-O1>)
  set_source_files_properties(trainer/engine_cpu.cpp PROPERTIES
                              COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
  set_source_files_properties(trainer/engine_portable.cpp PROPERTIES
                              COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
  set_source_files_properties(trainer/engine_cpu.cpp trainer/engine_portable.cpp trainer/parquet.cpp
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_compile_definitions(cohort-cli PRIVATE COHORT_VERSION="${PROJECT_VERSION}"
                             $<$<TARGET_EXISTS:cohort::eigen>:COHORT_WITH_EIGEN>)
  target_link_libraries(cohort-cli PRIVATE cohort::io CLI11::CLI11 fmt::fmt ${yaml}
                                           $<TARGET_NAME_IF_EXISTS:cohort::eigen>)
  if(TARGET cohort::parquet)
    set_source_files_properties(trainer/parquet.cpp PROPERTIES
                                COMPILE_DEFINITIONS COHORT_WITH_PARQUET)
    target_link_libraries(cohort-cli PRIVATE cohort::parquet)
  endif()
endif()
