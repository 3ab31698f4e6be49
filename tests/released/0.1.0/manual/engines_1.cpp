#include "cohort/backend/cpu.hpp"
#include "cohort/io/remote_sampler.hpp"

std::vector<cohort::Completion> draw(cohort::Cpu& cpu, const cohort::ModelConfig& model,
                                     const cohort::Adapter<>& adapter) {
  cohort::RemoteSampler sampler(
      model, {.kind = "vllm", .url = "http://127.0.0.1:8000", .folder = "/shared/adapters"});
  sampler.load(cohort::snapshot(cpu, adapter));  // again after each update
  return cohort::sample(sampler, {{.prompt = {1, 2, 3}, .samples = 8, .adapter = &adapter}});
}
