# The reference that backends are compared with is compiled once, in gpu/.
target_link_libraries(test-backend PRIVATE gpu-reference)
