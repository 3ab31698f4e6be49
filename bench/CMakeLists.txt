# Each NAME.cpp is a Google Benchmark program, bench-NAME. It need not have a main of its own.
find_package(benchmark QUIET)
cohort_return_without("the benchmarks" benchmark::benchmark_main cohort::io cohort::eigen)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench-${name} ${source})
  target_link_libraries(bench-${name} PRIVATE cohort::io cohort::eigen benchmark::benchmark_main)
endforeach()
