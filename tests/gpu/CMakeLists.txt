# test-gpu. This folder is part of the tests. The preset `gpu` builds it without them, for ./run,
# and then it needs only the CUDA toolkit.
add_library(gpu-reference STATIC reference.cpp)
target_include_directories(gpu-reference PUBLIC ..)
target_link_libraries(gpu-reference PUBLIC cohort::core)
target_compile_options(gpu-reference PRIVATE -O1)

if(NOT COHORT_BUILD_TESTS)
  if(NOT cohort_NVCC)
    message(FATAL_ERROR "tests/gpu needs nvcc, 12 or later, and a C++ compiler that it accepts")
  endif()
  add_executable(test-gpu main.cu thrust.cu)
  target_compile_definitions(test-gpu PRIVATE COHORT_TRAIN_ON_THRUST)

  # The two programs join it if this machine has their libraries.
  add_custom_target(gpu-programs)
  foreach(program test-gpu cohort-cli cohort-server)
    if(TARGET ${program})
      add_dependencies(gpu-programs ${program})
    endif()
  endforeach()
elseif(cohort_NVCC)
  # Among the slow tests it is compiled and hardly ever run, and the programs have the kernels' machine
  # code. So there it is one file, and PTX, and is not optimised.
  get_directory_property(options COMPILE_OPTIONS)
  string(REGEX REPLACE "-code=(sm_[0-9]+,)+" "-code=" options "${options}")
  string(REPLACE "CUDA>:-O1>" "CUDA>:-O0>" options "${options}")
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
  file(CONFIGURE OUTPUT joined.cu CONTENT "#include \"gpu/main.cu\"\n#include \"gpu/thrust.cu\"\n")
  add_executable(test-gpu EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/joined.cu)
  target_compile_options(test-gpu PRIVATE $<$<VERSION_GREATER_EQUAL:$<CUDA_COMPILER_VERSION>,13>:-Ofc=max>)
else()
  return()
endif()
target_link_libraries(test-gpu PRIVATE gpu-reference cohort::cuda cohort::nccl)
