# The example programs. custom_backend/ is a project of its own.
cohort_return_without("the examples" cohort::io)

# Each NAME.cpp here is a program, example-NAME. The small server needs more, and comes last.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/small_server.cpp$")
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(example-${name} ${source})
  target_link_libraries(example-${name} PRIVATE cohort::io)
endforeach()
target_compile_options(example-recipe_data PRIVATE -O0)  # it runs for less long than it compiles

find_package(CLI11 QUIET)
find_package(fmt QUIET)
cohort_return_without("the trainer and the server" CLI11::CLI11 fmt::fmt ${cohort_yaml})

add_subdirectory(backends)
add_subdirectory(trainer)
add_subdirectory(server)

pkg_check_modules(httplib QUIET IMPORTED_TARGET cpp-httplib)
cohort_return_without("the small server" PkgConfig::httplib)
add_executable(example-small_server small_server.cpp)
target_compile_options(example-small_server PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(example-small_server PRIVATE cohort::compiled PkgConfig::httplib)
