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
