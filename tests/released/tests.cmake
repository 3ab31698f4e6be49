# Users' programs, as they were written against each release. Each VERSION/NAME.cpp is
# released-VERSION-NAME, which that folder's pytest runs.
if(NOT TARGET cohort-server OR COHORT_SANITIZE)
  return()
endif()
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_LIST_DIR} ${CMAKE_CURRENT_LIST_DIR}/*/*.cpp)
foreach(source IN LISTS sources)
  string(REGEX REPLACE "(.*)/(.*)\\.cpp" "released-\\1-\\2" name ${source})
  add_executable(${name} released/${source})
  target_link_libraries(${name} PRIVATE cohort::io test-light)
endforeach()
cohort_pytest(released PATH released)
