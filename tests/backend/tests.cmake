# The tests of backends compute too much for -O0, and -O1 takes far longer to compile than -Og.
# A library's options come after a target's own, so the level is a library, linked last.
add_library(test-level-g INTERFACE)
target_compile_options(test-level-g INTERFACE -Og)
target_link_libraries(test-backend PRIVATE gpu-reference test-level-g)
set_target_properties(test-backend PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
