#include "cohort/backend/cpu.hpp"
#include "cohort/train/memory.hpp"

void prepare(cohort::Cpu& cpu, const cohort::Model<>& model) {
  cohort::MemoryPlan plan = cohort::plan_memory(
      800 * cohort::kMegabyte, model.config(),
      {.sequence_tokens = 96, .sequences = 32, .rollout_tokens = 4 * (64 + 8 * 32)});
  cohort::BatchingSampler sampler(cpu, model, plan.sampler);
  plan.update.activations = sampler.activations();  // then give plan.update to `update`
}
