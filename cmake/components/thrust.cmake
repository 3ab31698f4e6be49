# cohort::thrust, the backend on Thrust's systems. The C++ compiler gets OpenMP as Thrust's device
# system, or without OpenMP the C++ one, and nvcc gets CUDA.
find_path(COHORT_THRUST_INCLUDE_DIR thrust/version.h HINTS ${CUDAToolkit_INCLUDE_DIRS}
          PATH_SUFFIXES cccl)
if(COHORT_THRUST_INCLUDE_DIR AND NOT TARGET cohort::thrust_headers)
  cohort_find(OpenMP::OpenMP_CXX OpenMP COMPONENTS CXX)
  add_library(cohort::thrust_headers INTERFACE IMPORTED)
  target_include_directories(cohort::thrust_headers INTERFACE "${COHORT_THRUST_INCLUDE_DIR}")
  target_link_libraries(cohort::thrust_headers INTERFACE
                        $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX>)
  set(cohort_system THRUST_DEVICE_SYSTEM_$<IF:$<TARGET_EXISTS:OpenMP::OpenMP_CXX>,OMP,CPP>)
  target_compile_definitions(cohort::thrust_headers INTERFACE
                             $<$<COMPILE_LANGUAGE:CXX>:THRUST_DEVICE_SYSTEM=${cohort_system}>)
endif()
cohort_component(thrust LINK cohort::core cohort::thrust_headers NEEDS "Thrust")
