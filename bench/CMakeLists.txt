# Each NAME.cpp is a Google Benchmark program, bench-NAME. It need not have a main of its own.
find_package(benchmark QUIET)
cohort_return_without("the benchmarks" benchmark::benchmark_main cohort::io cohort::eigen)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench-${name} ${source})
  target_link_libraries(bench-${name} PRIVATE cohort::io cohort::eigen benchmark::benchmark_main)
endforeach()

# The peers of the `matmul` workload, compiled for this very machine, and only when asked for.
find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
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
