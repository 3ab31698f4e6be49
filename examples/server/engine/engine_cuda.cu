#include "cohort/backend/cuda.hpp"
#include "engine/engine_on.hpp"
#include "ranks/gpus.hpp"

namespace cohort::server {

Index gpu_bytes() {
  return cuda_memory();
}

std::unique_ptr<Engine> make_cuda_engine(const EngineOptions& options) {
  const Cuda cuda = ranks::own_gpu(options.grid);
  return std::make_unique<EngineOn<Cuda, Device>>(cuda, "cuda (" + cuda.name() + ")", options,
                                                  ranks::on_gpus(cuda, options.grid));
}

}  // namespace cohort::server
