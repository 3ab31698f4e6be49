# The Python package, from the build folder's python/.
if(NOT TARGET cohort-python)
  return()
endif()
file(GLOB quick ${CMAKE_CURRENT_LIST_DIR}/test_*.py)
cohort_test(python COMMAND ${Python_EXECUTABLE} -m pytest -p no:cacheprovider -q -rfEs --tb=short
                           ${quick})
cohort_pytest(python-peers SLOW PATH python/peers)
cohort_pytest(python-outside SLOW PATH python/outside REQUIREMENTS python/requirements.txt)
cohort_pytest(python-install SLOW PATH python/install)
set_property(TEST python python-peers python-outside APPEND PROPERTY ENVIRONMENT_MODIFICATION
             PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python)
