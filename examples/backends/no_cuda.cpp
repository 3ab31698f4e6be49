// `--backend cuda` in a build without CUDA.
#include "backends/backends.hpp"

namespace cohort::examples {

const char* cuda_lacking() {
  return "this program was built without CUDA; install the CUDA toolkit, run cmake with "
         "-DCOHORT_CUDA=ON and build again";
}

Index gpu_bytes() {
  fail(cuda_lacking());
}

std::unique_ptr<Engine> make_cuda_engine(int, const EngineOptions&) {
  fail(cuda_lacking());
}

}  // namespace cohort::examples
