# The Python package's native module. Under pip it is installed into the wheel. Otherwise the build
# folder's python/ is the whole package, for PYTHONPATH.
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})

# Each is what shows that a package is there, and its name on Debian, then on Fedora.
set(debian "")
set(fedora "")
foreach(package IN ITEMS
    "Python::Module python3-dev python3-devel"
    "PKG_CONFIG_FOUND pkg-config pkgconf"
    "nlohmann_json::nlohmann_json nlohmann-json3-dev json-devel"
    "Boost::headers libboost-dev boost-devel"
    "valijson libvalijson-dev valijson-devel"
    "OpenSSL::Crypto libssl-dev openssl-devel"
    "PkgConfig::cohort_pcre2 libpcre2-dev pcre2-devel"
    "PkgConfig::cohort_utf8proc libutf8proc-dev utf8proc-devel"
    "CURL::libcurl libcurl4-openssl-dev libcurl-devel"
    "${cohort_yaml} libyaml-cpp-dev yaml-cpp-devel")
  string(REGEX MATCH "(.*) (.*) (.*)" package "${package}")
  if(NOT TARGET ${CMAKE_MATCH_1} AND NOT ${CMAKE_MATCH_1})
    string(APPEND debian " ${CMAKE_MATCH_2}")
    string(APPEND fedora " ${CMAKE_MATCH_3}")
  endif()
endforeach()
if(debian)
  message(FATAL_ERROR "cohort cannot be built without some system packages. Install them with\n"
                      "  sudo apt-get install${debian}\nor\n  sudo dnf install${fedora}\n")
endif()

if(NOT SKBUILD)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(nanobind CONFIG REQUIRED)

if(NOT TARGET example-backends)
  add_subdirectory(../examples/backends backends EXCLUDE_FROM_ALL)
endif()
get_target_property(cuda example-cuda ALIASED_TARGET)
if(NOT cuda)
  set(cuda example-cuda)
endif()
set_target_properties(cohort_compiled example-backends ${cuda} PROPERTIES
                      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

# nanobind's own code is the package nanobind-backend, so one module serves every Python from 3.10.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(cohort-python BACKEND_MODULE nanobind_backend NOMINSIZE NB_SUPPRESS_WARNINGS
                    ${sources})
target_link_libraries(cohort-python PRIVATE example-backends example-cuda)
target_compile_options(cohort-python PRIVATE ${cohort_LIGHT})
# No other module of the process may take the place of our copy of a library, or take ours.
target_link_options(cohort-python PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
set_target_properties(cohort-python PROPERTIES OUTPUT_NAME _native UNITY_BUILD ON
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cohort)

if(SKBUILD)
  install(TARGETS cohort-python LIBRARY DESTINATION cohort)
else()
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/cohort)
  file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cohort/*)
  list(FILTER parts EXCLUDE REGEX __pycache__)
  foreach(part IN LISTS parts)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${part} ${CMAKE_CURRENT_BINARY_DIR}/${part} SYMBOLIC)
  endforeach()
endif()
