# Files of each version of our formats. They borrow the client of the server's tests.
if(TARGET cohort-server)
  cohort_pytest(stored PATH stored)
  set_property(TEST stored APPEND PROPERTY ENVIRONMENT_MODIFICATION
               PYTHONPATH=path_list_append:${CMAKE_CURRENT_SOURCE_DIR}/server)
endif()
