# cohort::trainer, for cohort/cohort.hpp, and cohort::compiled, which is the same compiled once.
cohort_find(yaml-cpp::yaml-cpp yaml-cpp)
set(cohort_yaml yaml-cpp::yaml-cpp)
if(TARGET yaml-cpp)  # its name before version 0.8
  set(cohort_yaml yaml-cpp)
endif()
cohort_component(trainer LINK cohort::io ${cohort_yaml} NEEDS "yaml-cpp, and ${cohort_io_NEEDS}")

# For code that takes little of the run time. The passes that are left out are a tenth of g++'s work.
set(cohort_LIGHT -O1)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  list(APPEND cohort_LIGHT -fno-inline-functions-called-once -fno-tree-pta -fno-tree-dominator-opts)
endif()

set(cohort_compiled_NEEDS "${cohort_trainer_NEEDS}")
if(TARGET cohort::trainer AND NOT TARGET cohort::compiled)
  # The project that links it builds it, with its own compiler. Only then is anything compiled.
  file(GLOB cohort_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/../compiled/*.cpp")
  list(REVERSE cohort_sources)  # trainer.cpp takes longest, so it starts first
  add_library(cohort_compiled STATIC EXCLUDE_FROM_ALL ${cohort_sources})
  add_library(cohort::compiled ALIAS cohort_compiled)
  target_link_libraries(cohort_compiled PUBLIC cohort::trainer)
  target_compile_definitions(cohort_compiled PUBLIC COHORT_COMPILED)
  # It is optimised whatever the build type. Nearly all the run time is in the kernels and the
  # engine.
  if(NOT COHORT_SANITIZE)
    target_compile_options(cohort_compiled PRIVATE -O3)
    list(FILTER cohort_sources INCLUDE REGEX "/(trainer|jinja)[^/]*$")
    set_source_files_properties(${cohort_sources} PROPERTIES COMPILE_OPTIONS "${cohort_LIGHT}")
  endif()
endif()
