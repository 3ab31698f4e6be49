// The `gpu` workload: a step on random weights of Qwen2.5-0.5B's shape, with 16 prompts of 256
// tokens, 8 samples of each, and 256 new tokens. tests/gpu/run times it beside peers/torch_step.py.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "step.hpp"

namespace cohort::bench {

inline ModelConfig gpu_model() {
  const LayerSpec layer{
      AttentionSpec{
          .heads = 14, .key_heads = 2, .head_size = 64, .rope = {.theta = 1e6}, .qkv_bias = true},
      GatedMlpSpec{.intermediate = 4864}};
  return {.vocabulary = 151936,
          .hidden = 896,
          .layers = std::vector(24, layer),
          .context = 32768,
          .tied_head = true};
}

/// A micro-batch is four groups. With less than `activation_bytes` = 12 GB, blocks run twice.
inline StepShape gpu_shape(Index activation_bytes) {
  return {.prompts = 16,
          .prompt_tokens = 256,
          .samples = 8,
          .new_tokens = 256,
          .sampler = {.max_sequences = 128, .cache_tokens = 40960, .prefill_tokens = 4096},
          .update = {.micro_batch_tokens = 9216, .activation_bytes = activation_bytes}};
}

struct StepTime {
  double seconds = 0;
  double sampling_seconds = 0;
  double logprob_gap = 0;
};

/// The median of three steps, after one to warm up.
template <Backend B>
StepTime time_step(B& backend, const Model<>& model, const StepShape& shape) {
  Step<B> step(backend, model, shape);
  step();
  std::vector<StepTime> times;
  for (int i = 0; i < 3; ++i) {
    backend.synchronize();
    const auto start = std::chrono::steady_clock::now();
    const UpdateStats stats = step();
    backend.synchronize();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    require(stats.optimizer.applied, "the step's gradient is not finite");
    times.push_back({taken.count(), step.sampling_seconds, stats.logprob_gap_max});
  }
  std::ranges::sort(times, {}, &StepTime::seconds);
  return times[1];
}

}  // namespace cohort::bench
