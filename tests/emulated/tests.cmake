# The programs with something else for `--backend cuda`. All their other objects are the real ones'.
if(NOT TARGET cohort-server)
  return()
endif()

# bin/FOLDER/cohort and bin/FOLDER/cohort-server.
function(cohort_link_programs folder cuda)
  foreach(program cohort-cli cohort-server)
    add_executable(${folder}-${program})
    target_link_libraries(${folder}-${program} PRIVATE ${program}-objects ${cuda})
    string(REPLACE "-cli" "" name ${program})
    set_target_properties(${folder}-${program} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${folder})
  endforeach()
endfunction()

cohort_link_programs(without-cuda example-no-cuda)
cohort_pytest(no_gpu PATH emulated/test_no_gpu.py)
set_property(TEST no_gpu APPEND PROPERTY ENVIRONMENT COHORT_NVCC=${cohort_NVCC})

if(COHORT_SANITIZE)  # test-kernels has the emulation under sanitizers
  return()
endif()
add_library(emulated-gpu OBJECT emulated/gpu.cpp)
target_compile_options(emulated-gpu PRIVATE -Og)
target_link_libraries(emulated-gpu PRIVATE example-backends gpu-emulator)
cohort_link_programs(emulated emulated-gpu)

set(with_mpi FALSE)
if(COHORT_MPI AND TARGET cohort::mpi)
  set(with_mpi TRUE)
endif()
cohort_pytest(emulated-programs PATH gpu/test_programs.py)
cohort_pytest(emulated-defaults PATH emulated/test_defaults.py)
cohort_pytest(emulated-plans PATH emulated/test_plans.py WITH_SLOW_CASES)
cohort_pytest(emulated-ranks PATH emulated/test_two_gpus.py)
cohort_pytest(emulated-families SLOW PATH emulated/test_every_family.py)
foreach(name programs defaults plans plans-slow ranks families)
  set_property(TEST emulated-${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
               COHORT_BIN=string_append:/emulated COHORT_MPI=set:${with_mpi})
endforeach()
