#include <algorithm>

#include "cohort/backend/cuda.hpp"
#include "engine_on.hpp"
#include "ranks/gpus.hpp"

namespace cohort::cli {
namespace {

/// A GPU decodes hundreds of sequences in the time of one. Their cache may take a quarter of it.
SamplerOptions sized_for(const Cuda& cuda, const ModelConfig& config, SamplerOptions options) {
  const Index token_bytes =
      Index{sizeof(float)} *
      (2 * config.layers * config.key_heads * config.head_size + config.hidden);
  options.max_sequences = 256;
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
  options.sampler = sized_for(cuda, given.config, given.sampler);
  // The ranks of a replica step together, whatever their GPUs.
  given.grid.tensor.broadcast(detail::raw_bytes(View<Index>(&options.sampler.cache_tokens, 1)));
  return std::make_unique<EngineOn<Cuda, Device>>(cuda, "cuda (" + cuda.name() + ")", options,
                                                  ranks::on_gpus(cuda, given.grid));
}

}  // namespace cohort::cli
