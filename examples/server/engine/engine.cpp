#include "engine/engine.hpp"

namespace cohort::server {

Index device_bytes(const std::string& backend) {
  if (backend == "cuda") {
#if defined(COHORT_WITH_CUDA)
    return gpu_bytes();
#else
    throw InputError(
        "this program was built without CUDA; install the CUDA toolkit and build again");
#endif
  }
  require(backend == "cpu", "unknown backend '", backend, "'; choose one of: cpu, cuda");
  return 0;
}

std::unique_ptr<Engine> make_local_engine(const std::string& backend,
                                          const EngineOptions& options) {
  if (device_bytes(backend) > 0) {
#if defined(COHORT_WITH_CUDA)
    return make_cuda_engine(options);
#endif
  }
  return make_cpu_engine(options);
}

}  // namespace cohort::server
