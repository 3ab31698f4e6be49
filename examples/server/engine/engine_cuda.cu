#include "cohort/backend/cuda.hpp"
#include "engine/engine_on.hpp"

namespace cohort::server {

Index gpu_bytes() {
  return cuda_memory();
}

std::unique_ptr<Engine> make_cuda_engine(const EngineOptions& options) {
  const Cuda cuda;
  return std::make_unique<EngineOn<Cuda>>(cuda, "cuda (" + cuda.name() + ")", options);
}

}  // namespace cohort::server
