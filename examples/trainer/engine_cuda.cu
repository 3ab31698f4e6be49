#include <algorithm>

#include "cohort/backend/cuda.hpp"
#include "cohort/train/memory.hpp"
#include "engine_on.hpp"
#include "ranks/gpus.hpp"

namespace cohort::cli {
namespace {

/// The cache may take a quarter of the GPU.
SamplerOptions sized_for(const Cuda& cuda, const ModelConfig& config, SamplerOptions options) {
  const Index token_bytes = cache_token_bytes(config);
  options.max_sequences = kGpuSequences;
  options.prefill_tokens = 4096;
  options.cache_tokens =
      std::clamp<Index>(cuda_memory(cuda.device()) / 4 / token_bytes, 1, 1 << 18);
  return options;
}

}  // namespace

void require_cuda() {
  cuda_devices();
}

std::unique_ptr<Engine> make_cuda_engine(const EngineOptions& given) {
  const Cuda cuda = ranks::own_gpu(given.grid);
  EngineOptions options = given;
  if (!given.budgeted) {
    options.sampler = sized_for(cuda, given.config, given.sampler);
  }
  // The ranks of a replica step together, whatever their GPUs.
  given.grid.tensor.broadcast(raw_bytes(View<Index>(&options.sampler.cache_tokens, 1)));
  return std::make_unique<EngineOn<Cuda, Device>>(cuda, "cuda (" + cuda.name() + ")", options,
                                                  ranks::on_gpus(cuda, given.grid));
}

}  // namespace cohort::cli
