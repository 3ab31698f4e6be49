# The Trainer's cases run in a folder that pytest fills, and so does the README's program.
if(NOT TARGET cohort-cli)
  return()
endif()
add_executable(trainer-cases trainer/cases.cpp)
target_link_libraries(trainer-cases PRIVATE test-support cohort::compiled)

file(READ ${PROJECT_SOURCE_DIR}/README.md readme)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md)
string(REGEX MATCH "```cpp\n([^`]*)```" readme "${readme}")
file(CONFIGURE OUTPUT readme.cpp CONTENT "${CMAKE_MATCH_1}" @ONLY)
add_executable(readme-program ${CMAKE_CURRENT_BINARY_DIR}/readme.cpp)
target_link_libraries(readme-program PRIVATE cohort::compiled)
target_compile_options(readme-program PRIVATE -O0)

cohort_pytest(trainer PATH trainer/test_trainer.py)
if(NOT COHORT_SANITIZE)
  cohort_pytest(trainer-outside SLOW PATH project/test_readme_outside.py)
endif()
