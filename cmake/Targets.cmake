# The library's targets. A missing dependency turns off its own target and nothing else.
#
# This file is also the heart of the installed package, so an installed copy offers whatever the
# machine that uses it has. The includer sets cohort_INCLUDE_DIR and cohort_INSTALLED.

# Defines cohort::NAME if every target in LINK exists. NEEDS says what to install otherwise.
# ALSO holds libraries that are no targets.
function(cohort_component name)
  cmake_parse_arguments(arg "" "NEEDS" "LINK;ALSO" ${ARGN})
  set(cohort_${name}_NEEDS "${arg_NEEDS}" PARENT_SCOPE)
  if(TARGET cohort::${name})
    return()
  endif()
  foreach(dependency IN LISTS arg_LINK)
    if(NOT TARGET ${dependency})
      return()
    endif()
  endforeach()
  if(cohort_INSTALLED)
    set(target cohort::${name})
    add_library(${target} INTERFACE IMPORTED)
  else()
    set(target cohort_${name})
    add_library(${target} INTERFACE)
    add_library(cohort::${name} ALIAS ${target})
  endif()
  target_link_libraries(${target} INTERFACE ${arg_LINK} ${arg_ALSO})
  target_include_directories(${target} INTERFACE "${cohort_INCLUDE_DIR}")
  target_compile_features(${target} INTERFACE cxx_std_20)
endfunction()

# Looks for a package, unless the enclosing project has already supplied its target.
macro(cohort_find target)
  if(NOT TARGET ${target})
    find_package(${ARGN} QUIET)
  endif()
endmacro()

cohort_find(Threads::Threads Threads)
cohort_component(core LINK Threads::Threads NEEDS "a thread library")

cohort_find(Eigen3::Eigen Eigen3 NO_MODULE)
cohort_component(eigen LINK cohort::core Eigen3::Eigen NEEDS "Eigen 3.4 or later")

cohort_find(dlpack::dlpack dlpack)
cohort_component(dlpack LINK cohort::core dlpack::dlpack NEEDS "DLPack")

cohort_find(nlohmann_json::nlohmann_json nlohmann_json)
cohort_find(Boost::headers Boost CONFIG)
cohort_find(OpenSSL::Crypto OpenSSL)
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(cohort_pcre2 QUIET IMPORTED_TARGET libpcre2-8)
  pkg_check_modules(cohort_utf8proc QUIET IMPORTED_TARGET libutf8proc)
  pkg_check_modules(cohort_codecs QUIET IMPORTED_TARGET zlib libzstd)
endif()
if(TARGET PkgConfig::cohort_codecs)  # without them, a compressed file of rows is refused
  target_compile_definitions(PkgConfig::cohort_codecs INTERFACE COHORT_WITH_COMPRESSION)
  set(cohort_codecs PkgConfig::cohort_codecs)
endif()
# The C library has iconv, but a prefix such as conda's brings its own, whose header comes first.
find_library(cohort_iconv iconv)
mark_as_advanced(cohort_iconv)
cohort_component(files ALSO $<$<BOOL:${cohort_iconv}>:${cohort_iconv}> ${cohort_codecs}
  LINK cohort::core nlohmann_json::nlohmann_json Boost::headers OpenSSL::Crypto
       PkgConfig::cohort_pcre2 PkgConfig::cohort_utf8proc
  NEEDS "nlohmann/json, Boost's headers, OpenSSL, PCRE2, utf8proc and pkg-config")

cohort_find(CURL::libcurl CURL)
cohort_find(valijson valijson)
cohort_component(io LINK cohort::files CURL::libcurl valijson
  NEEDS "${cohort_files_NEEDS}, libcurl and valijson")

file(GLOB cohort_scripts "${CMAKE_CURRENT_LIST_DIR}/components/*.cmake")
foreach(cohort_script IN LISTS cohort_scripts)
  include("${cohort_script}")
endforeach()
