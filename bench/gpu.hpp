// The `gpu` workload: a step on random weights of Qwen3-0.6B's or Qwen3-4B's shape, with 16 prompts
// of 256 tokens, 8 samples of each, and replies of 32 to 480 tokens. tests/gpu/run times it beside
// peers/torch_step.py.
#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/model/random.hpp"
#include "cohort/train/gpu_memory.hpp"
#include "step.hpp"

namespace cohort::bench {

/// Qwen3.5-0.8B's shape.
inline ModelConfig hybrid_model() {
  const GatedMlpSpec mlp{.intermediate = 3584};
  const DeltaNetSpec net{.heads = 16, .key_heads = 16, .key_size = 128, .value_size = 128};
  ModelConfig config{.vocabulary = 248320,
                     .hidden = 1024,
                     .layers = std::vector(24, LayerSpec{net, mlp}),
                     .context = 40960,
                     .tied_head = true};
  for (Index layer = 3; layer < 24; layer += 4) {
    config.layers[layer].mixer = AttentionSpec{.heads = 8,
                                               .key_heads = 2,
                                               .head_size = 256,
                                               .rope = {.theta = 1e7},
                                               .qk_norm = true,
                                               .rope_fraction = 0.25,
                                               .output_gate = true};
  }
  config.mode = ModelMode::bf16;
  return config;
}

/// Four of Qwen3-30B-A3B's 48 layers, with a small vocabulary.
inline ModelConfig experts_model() {
  const LayerSpec layer{
      AttentionSpec{.heads = 32, .key_heads = 4, .head_size = 128, .qk_norm = true},
      ExpertsSpec{.experts = 128, .chosen = 8, .intermediate = 768}};
  return {.vocabulary = 12800,
          .hidden = 2048,
          .layers = std::vector(4, layer),
          .context = 40960,
          .mode = ModelMode::bf16};
}

/// `size` is "0.6B", "4B", "hybrid" or "experts".
inline ModelConfig gpu_model(std::string_view size = "0.6B") {
  if (size == "hybrid" || size == "experts") {
    return size == "hybrid" ? hybrid_model() : experts_model();
  }
  const bool large = size == "4B";
  require(large || size == "0.6B",
          "the gpu workload has the sizes 0.6B, 4B, hybrid and experts, not ", size);
  const LayerSpec layer{AttentionSpec{.heads = large ? 32 : 16,
                                      .key_heads = 8,
                                      .head_size = 128,
                                      .rope = {.theta = 1e6},
                                      .qk_norm = true},
                        GatedMlpSpec{.intermediate = large ? 9728 : 3072}};
  ModelConfig config{.vocabulary = 151936,
                     .hidden = large ? 2560 : 1024,
                     .layers = std::vector(large ? 36 : 28, layer),
                     .context = 40960,
                     .tied_head = true};
  config.mode = ModelMode::bf16;
  return config;
}

/// Like `random_tensors`, but as quick as a copy. A matrix repeats a million random values. Their
/// number is a prime, so no two of its rows are alike.
inline TensorSource repeating_tensors() {
  return [pools = std::map<Index, std::vector<bf16>>(), next = Index{0}](
             const std::string& name, const std::vector<Index>& shape) mutable {
    constexpr Index kPool = 1'000'003;
    const Index columns = detail::whole_tensor(shape).columns.count;
    const Index size = detail::whole_tensor(shape).rows.count * columns;
    if (shape.size() < 2 || size < kPool) {
      return random_tensors()(name, shape);
    }
    std::vector<bf16>& pool = pools[columns];
    if (pool.empty()) {
      pool = std::get<0>(random_tensors()(name, {divide_up(kPool, columns), columns}));
    }
    std::vector<bf16> values;
    values.reserve(size);
    for (Index left = size; left > 0;) {
      const Index count = std::min(left, kPool - next);
      values.insert(values.end(), pool.begin() + next, pool.begin() + next + count);
      next = (next + count) % kPool;
      left -= count;
    }
    return HostTensor(std::move(values));
  };
}

/// The workload, with the limits that the trainer takes on a GPU of so many `bytes`. At 0 they are
/// the library's defaults, and the sampler keeps no activations.
inline StepShape gpu_shape(Index bytes, const ModelConfig& config = gpu_model()) {
  StepShape shape{.prompts = 16,
                  .prompt_tokens = 256,
                  .samples = 8,
                  .new_tokens = 480,
                  .fewest_new_tokens = 32};
  if (bytes != 0) {
    const Index group = shape.prompt_tokens + shape.samples * shape.new_tokens;
    const MemoryPlan plan =
        plan_gpu_memory(bytes, config,
                        {.sequence_tokens = shape.prompt_tokens + shape.new_tokens,
                         .sequences = kGpuSequences,
                         .rollout_tokens = shape.prompts * group});
    shape.sampler = plan.sampler;
    shape.update = plan.update;
  }
  return shape;
}

struct StepTime {
  double seconds = 0;
  double sampling_seconds = 0;
  double reused_share = 0;  ///< of the update's tokens, whose activations came from the rollout
  Index reply_tokens = 0;   ///< of all the timed steps
  double logprob_gap = 0;
};

/// The median of three steps, after one to warm up. A fifth step, which is not timed, computes its
/// forward pass again and so measures the gap.
template <Backend B>
StepTime time_step(B& backend, const Model<>& model, const StepShape& shape) {
  Step<B> step(backend, model, shape);
  step();
  std::vector<StepTime> times;
  Index reply_tokens = 0;
  for (int i = 0; i < 3; ++i) {
    backend.synchronize();
    const auto start = std::chrono::steady_clock::now();
    const UpdateStats stats = step();
    backend.synchronize();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    require(stats.optimizer.applied, "the step's gradient is not finite");
    const auto tokens = static_cast<double>(stats.reused_tokens + stats.computed_tokens);
    times.push_back(
        {taken.count(), step.sampling_seconds, static_cast<double>(stats.reused_tokens) / tokens});
    reply_tokens += step.reply_tokens;
  }
  std::ranges::sort(times, {}, &StepTime::seconds);
  const UpdateStats again = step(false);
  require(again.compared_tokens == step.reply_tokens, "the gap was not measured on every token");
  times[1].reply_tokens = reply_tokens;
  times[1].logprob_gap = again.logprob_gap_max;
  return times[1];
}

}  // namespace cohort::bench
