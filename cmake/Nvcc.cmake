# Turns on the CUDA language for this project's own programs, where nvcc is installed, and sets
# cohort_NVCC. A user's project turns it on for itself.
option(COHORT_CUDA "Build the programs' CUDA backend, where nvcc is installed" ON)
set(cohort_NVCC FALSE)

if(NOT COHORT_CUDA OR COHORT_SANITIZE OR NOT TARGET cohort::cuda)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT EXISTS ${CUDAToolkit_BIN_DIR}/../lib64)  # where nvcc looks, though its wheels have only lib
  set(ENV{CUDAFLAGS} "$ENV{CUDAFLAGS} -L${CUDAToolkit_LIBRARY_DIR}")
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "cohort: nvcc is missing, or does not work with this C++ compiler, so the "
                 "programs have no CUDA backend")
  return()
endif()

# Both kinds of machine code come from one PTX, which saves a pass over the headers. The PTX is
# kept, for later GPUs.
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-arch=compute_80;-code=sm_80,sm_90,compute_80>")
endif()
enable_language(CUDA)
set(cohort_NVCC TRUE)

# This is the level for the host, whose code only launches. Device code is always optimised.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-O1>)
foreach(kind RELEASE RELWITHDEBINFO MINSIZEREL)  # nvcc objects to a second level
  string(REGEX REPLACE "-O[0-9s]" "" CMAKE_CUDA_FLAGS_${kind} "${CMAKE_CUDA_FLAGS_${kind}}")
endforeach()
# To nvcc, device code that calls a host function is only a warning.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--Werror=cross-execution-space-call>)
if(COHORT_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
endif()
