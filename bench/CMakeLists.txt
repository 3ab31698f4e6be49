# Each NAME.cpp is a program, bench-NAME, with a main of its own or Google Benchmark's. They are
# slow to optimise, so they are built only by name, or all as `benchmarks`.
find_package(benchmark QUIET)
cohort_return_without("the benchmarks" benchmark::benchmark_main cohort::compiled)

add_custom_target(benchmarks)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench-${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(bench-${name} PRIVATE cohort::io benchmark::benchmark_main)
  add_dependencies(benchmarks bench-${name})
endforeach()
target_link_libraries(bench-trainer PRIVATE cohort::compiled)
add_custom_target(bench-step)  # what step.py needs
add_dependencies(bench-step bench-speed bench-limits)

# The peers of the `matmul` workload, compiled for this very machine, and only when asked for.
find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_CXX_FOUND AND TARGET cohort::eigen)
  add_executable(peer-matmul EXCLUDE_FROM_ALL peers/matmul.cpp)
  target_link_libraries(peer-matmul PRIVATE cohort::eigen OpenMP::OpenMP_CXX)
  # g++ 12 warns about its own AVX-512 intrinsics as Eigen uses them.
  target_compile_options(peer-matmul PRIVATE -march=native
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  find_package(dnnl 3 QUIET CONFIG)
  if(dnnl_FOUND)
    target_link_libraries(peer-matmul PRIVATE DNNL::dnnl)
    target_compile_definitions(peer-matmul PRIVATE COHORT_WITH_ONEDNN)
  endif()
endif()
