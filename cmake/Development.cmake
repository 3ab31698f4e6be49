# Settings for this project's own programs. None of them reaches a project that uses the library.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")

option(COHORT_WERROR "Treat compiler warnings as errors" OFF)
if(COHORT_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Werror>)
endif()

set(COHORT_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")
if(COHORT_SANITIZE)
  add_compile_options(-fsanitize=${COHORT_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${COHORT_SANITIZE})
endif()

# cohort::compiled was defined before these settings, and here it must have them too.
if(TARGET cohort_compiled)
  get_directory_property(options COMPILE_OPTIONS)
  target_compile_options(cohort_compiled PRIVATE ${options})
  set_target_properties(cohort_compiled PROPERTIES CXX_EXTENSIONS OFF)
endif()

# A recipe starts sooner by turning off such options as COHORT_CUDA, with -DCOHORT_WITHOUT="CUDA;MPI".
# That holds for one run of cmake, so the next plain one builds everything again.
foreach(part IN LISTS COHORT_WITHOUT)
  set(COHORT_${part} OFF)
endforeach()
set(cohort_LEFT_OUT "${COHORT_WITHOUT}" CACHE INTERNAL "")
unset(COHORT_WITHOUT CACHE)

include(${CMAKE_CURRENT_LIST_DIR}/Nvcc.cmake)

# Ends the calling CMakeLists.txt unless each of the targets exists.
option(COHORT_REQUIRE_ALL "Fail, rather than leave out programs that lack a dependency" OFF)
macro(cohort_return_without part)
  foreach(needed ${ARGN})
    if(NOT TARGET ${needed})
      set(text "cohort: ${part} cannot be built without ${needed}; see cmake/setup.sh")
      if(COHORT_REQUIRE_ALL)
        message(FATAL_ERROR "${text}")
      endif()
      message(STATUS "${text}")
      return()
    endif()
  endforeach()
endmacro()
