// The sizes of a run's batches, caches and activations, with or without a memory budget.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>

#include "cohort/io/model_folder.hpp"
#include "cohort/trainer/run/workspace.hpp"

namespace cohort::detail {

inline constexpr Index kUnbudgetedKeptBytes = Index{1} << 30;

inline MemoryJob job_of(const Settings& settings, const Workspace& workspace) {
  const ModelConfig& model = workspace.model();
  MemoryJob job{.sequence_tokens = model.context,
                .sequences = settings.on_gpu ? kGpuSequences : SamplerOptions().max_sequences,
                .rollout_tokens = 0,
                .lora = settings.lora,
                .pairs = settings.mode == "dpo",
                .stored_bytes = stored_weight_bytes(workspace.folder()),
                .tensor_parallel = settings.tensor_parallel,
                .reply_tokens = settings.sampling.max_tokens};
  if (!settings.adapter.empty()) {
    job.lora = read_adapter_config(model, settings.adapter);
  }
  const Index prompt = settings.max_prompt_tokens > 0
                           ? std::min(settings.max_prompt_tokens, model.context)
                           : model.context;
  const Index reply =
      settings.has_tools() ? model.context : std::min(settings.sampling.max_tokens, model.context);
  if (settings.mode == "rl") {
    job.sequence_tokens = std::min(prompt + reply, model.context);
  }
  // Tests sample too, in every mode. More than this would not be worth keeping.
  constexpr Index kMost = 1 << 18;
  job.rollout_tokens = std::min(kMost, std::min(kMost, settings.prompts_per_step) *
                                           (prompt + std::min(kMost, settings.group_size) * reply));

  // A checkpoint passes through host memory, and a tokenizer takes several times its file.
  constexpr Index kTokenizerFactor = 16;
  job.other_bytes += 4 * parameter_count(model, job.lora) * Index{sizeof(float)};
  if (const auto file = workspace.folder() / "tokenizer.json"; std::filesystem::exists(file)) {
    job.other_bytes += kTokenizerFactor * static_cast<Index>(std::filesystem::file_size(file));
  }
  if (const std::string reference = settings.reference_adapter(); !reference.empty()) {
    job.other_bytes +=
        2 * parameter_count(model, read_adapter_config(model, reference)) * Index{sizeof(float)};
  }
  return job;
}

/// It refuses a budget that is too small, before any weight is loaded. A run that is `resumed`
/// keeps its micro-batches, as does one that has chosen their size.
inline MemoryPlan plan_limits(const Settings& settings, bool resumed) {
  MemoryPlan plan{.sampler = {.kept_bytes = kUnbudgetedKeptBytes},
                  .update = {.micro_batch_tokens = settings.micro_batch_tokens}};
  if (settings.memory_mb > 0) {
    const Workspace workspace(settings);
    MemoryJob job = job_of(settings, workspace);
    if (resumed || settings.micro_batch_tokens != kMicroBatchTokens) {
      job.micro_batch_tokens = settings.micro_batch_tokens;
    }
    try {
      plan = plan_memory(settings.memory_mb * kMegabyte, workspace.model(), job);
    } catch (const InputError& error) {
      fail(error.what(), "; see memory_mb, max_prompt_tokens, max_tokens and context");
    }
  }
  if (!settings.reuse_activations || settings.mode != "rl" || settings.has_external_engine()) {
    plan.sampler.kept_bytes = 0;
  }
  return plan;
}

}  // namespace cohort::detail
