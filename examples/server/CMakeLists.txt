# The server, `cohort-server`.
find_package(Protobuf QUIET)
find_package(SQLite3 QUIET)
find_package(LibArchive QUIET)
find_package(valijson QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(microhttpd QUIET IMPORTED_TARGET libmicrohttpd)
endif()
set(libraries PkgConfig::microhttpd protobuf::libprotobuf-lite SQLite::SQLite3 LibArchive::LibArchive
              valijson)
cohort_return_without("the server" ${libraries} protobuf::protoc)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/wire.pb.cc ${generated}/wire.pb.h
                   COMMAND protobuf::protoc --cpp_out=${generated} wire.proto
                   WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/tinker DEPENDS tinker/wire.proto)
file(READ api/api.yaml description)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS api/api.yaml)
file(CONFIGURE OUTPUT ${generated}/api_yaml.cpp @ONLY CONTENT
     "namespace cohort::server { extern const char* const kApiYaml = R\"yaml(@description@)yaml\"; }")

# It also carries the dependencies, since the fuzz target compiles some of the server's sources.
add_library(server-generated STATIC ${generated}/wire.pb.cc ${generated}/api_yaml.cpp)
target_compile_options(server-generated PRIVATE -w $<$<CONFIG:Release>:-O1>)
target_include_directories(server-generated SYSTEM PUBLIC ${generated})
target_compile_definitions(server-generated INTERFACE COHORT_VERSION="${PROJECT_VERSION}")
target_link_libraries(server-generated PUBLIC cohort::io fmt::fmt ${cohort_yaml} ${libraries})

# Nearly all the run time is in the engines. The rest is lightly optimised, and compiled as one file,
# since its parts instantiate the same templates.
file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_library(cohort-server-objects OBJECT ${sources})
set_target_properties(cohort-server-objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(cohort-server-objects PRIVATE "$<$<CONFIG:Release>:${cohort_LIGHT}>")
target_include_directories(cohort-server-objects PRIVATE .)
target_link_libraries(cohort-server-objects PRIVATE server-generated example-backends CLI11::CLI11)

add_executable(cohort-server)
target_link_libraries(cohort-server PRIVATE cohort-server-objects example-cuda)
