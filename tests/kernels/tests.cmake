# The CUDA kernels' bodies run on the CPU, always under sanitizers. They need no toolkit.
target_compile_options(test-kernels PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
if(NOT COHORT_SANITIZE)  # these checks of every pointer double the build, and ASan has most of them
  target_compile_options(test-kernels PRIVATE
                         -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
endif()
target_link_options(test-kernels PRIVATE -fsanitize=address,undefined)
target_link_libraries(test-kernels PRIVATE gpu-reference)
