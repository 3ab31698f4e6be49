# The emulation's fibers and tensor cores, for every program that includes kernels/emulated.hpp.
# Like nvcc's, its kernels' arithmetic must not depend on where a compiler fuses it.
add_library(gpu-emulator STATIC kernels/block.cpp kernels/tensor_cores.cpp)
target_include_directories(gpu-emulator PUBLIC .)
target_link_libraries(gpu-emulator PUBLIC cohort::core)
target_compile_options(gpu-emulator PRIVATE -O3 -fno-sanitize=all PUBLIC -ffp-contract=off)

# The CUDA kernels' bodies run on the CPU, always under sanitizers. They need no toolkit.
target_compile_options(test-kernels PRIVATE -fsanitize=address,undefined -fno-sanitize-recover=all)
if(NOT COHORT_SANITIZE)  # these checks of every pointer double the build, and ASan has most of them
  target_compile_options(test-kernels PRIVATE
                         -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
endif()
target_link_options(test-kernels PRIVATE -fsanitize=address,undefined)
target_link_libraries(test-kernels PRIVATE gpu-reference gpu-emulator)
