# The library's targets. A missing dependency turns off its own target and nothing else.
function(cohort_library name)
  add_library(cohort_${name} INTERFACE)
  add_library(cohort::${name} ALIAS cohort_${name})
  target_link_libraries(cohort_${name} INTERFACE ${ARGN})
endfunction()

find_package(Threads REQUIRED)
cohort_library(core Threads::Threads)
target_include_directories(cohort_core INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(cohort_core INTERFACE cxx_std_20)

find_package(Eigen3 QUIET NO_MODULE)
if(Eigen3_FOUND)
  cohort_library(eigen cohort::core Eigen3::Eigen)
endif()

find_package(nlohmann_json QUIET)
find_package(CURL QUIET)
find_package(OpenSSL QUIET COMPONENTS Crypto)
find_package(PkgConfig QUIET)
pkg_check_modules(PCRE2 QUIET IMPORTED_TARGET libpcre2-8)
pkg_check_modules(UTF8PROC QUIET IMPORTED_TARGET libutf8proc)
if(nlohmann_json_FOUND AND CURL_FOUND AND OpenSSL_FOUND AND PCRE2_FOUND AND UTF8PROC_FOUND)
  cohort_library(io cohort::core nlohmann_json::nlohmann_json CURL::libcurl PkgConfig::PCRE2
                 PkgConfig::UTF8PROC OpenSSL::Crypto)
endif()
