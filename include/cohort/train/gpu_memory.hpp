// The limits of the sampler and of the update on a GPU, where the user has set no budget.
#pragma once

#include <algorithm>

#include "cohort/train/memory.hpp"

namespace cohort {

/// A GPU decodes hundreds of sequences in the time of one.
inline constexpr Index kGpuSequences = 256;

/// More than this in a GPU's KV cache would not be worth keeping.
inline constexpr Index kGpuCacheTokens = Index{1} << 20;

/// `plan_memory` for 85% of a GPU that has `device_bytes`; the rest is for CUDA itself and the
/// allocator. It refuses no job for its size, since sequences seldom reach their limit. It plans
/// for the longest that take half of what the weights leave. Room for longer ones, or for larger
/// micro-batches than it would choose, comes from the activations, which only cost time.
inline MemoryPlan plan_gpu_memory(Index device_bytes, const ModelConfig& config, MemoryJob job) {
  detail::check_at_least("memory plan: device_bytes", device_bytes, 1);
  detail::check_at_least("memory plan: micro_batch_tokens", job.micro_batch_tokens, 0);
  detail::check_config(config);
  job.gpu = true;
  detail::MemoryUse<float> use{config, job};
  const Index longest = use.longest;
  const auto least_with = [&](Index sequence_tokens, Index micro_batch) {
    constexpr Index kNoOverflow = Index{1} << 30;
    use.longest = sequence_tokens;
    return use.least(std::min(micro_batch, kNoOverflow), std::min<Index>(job.sequences, 1));
  };
  const Index least = least_with(1, 1);
  const Index if_crowded = std::max(use.loading(), least + device_bytes / 16);
  const Index bytes = std::max(device_bytes / 100 * 85, if_crowded);

  MemoryJob usual = job;
  usual.micro_batch_tokens = 0;
  usual.sequence_tokens = detail::largest_that(
      1, longest, [&](Index tokens) { return least_with(tokens, 1) <= (least + bytes) / 2; });
  MemoryPlan plan = plan_memory(bytes, config, usual);
  if (job.micro_batch_tokens > 0 && job.micro_batch_tokens < plan.update.micro_batch_tokens) {
    usual.micro_batch_tokens = job.micro_batch_tokens;
    plan = plan_memory(bytes, config, usual);
  }

  Index& micro_batch = plan.update.micro_batch_tokens;
  const Index planned = least_with(usual.sequence_tokens, micro_batch);
  micro_batch = std::max(micro_batch, job.micro_batch_tokens);
  const Index excess = least_with(longest, micro_batch) - planned;
  for (Index* room : {&plan.update.activation_bytes, &plan.sampler.kept_bytes}) {
    *room = std::max(*room - excess, std::min(*room, UpdateOptions().activation_bytes));
  }
  return plan;
}

}  // namespace cohort
