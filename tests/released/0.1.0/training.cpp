// Calls the manual's blocks on models that have no `main`, then trains and checks what is stored.
#include <cstdio>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/io/experiences.hpp"
#include "cohort/io/peft.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/checkpoint.hpp"
#include "cohort/train/update.hpp"
#include "manual/clusters_1.cpp"
#include "manual/engines_1.cpp"  // compiled and linked: it needs vLLM to run
#include "manual/models_2.cpp"

/// A transport of our own.
struct OneRank {
  using space = cohort::Host;

  int rank() const { return 0; }
  int size() const { return 1; }
  void all_reduce(cohort::View<float>) const {}
  void all_reduce(cohort::View<double>) const {}
  void all_gather(cohort::View<std::byte>) const {}
  void broadcast(cohort::View<std::byte>) const {}
};

int main() {
  using cohort::require;
  cohort::Cpu cpu;
  const auto model = cohort::load_model(cpu, "model", {.mode = cohort::ModelMode::fp32});
  prepare(cpu, model);
  auto adapter = cohort::make_lora(cpu, model, {.rank = 2, .alpha = 4, .targets = {"v_proj"}});
  cohort::AdamW optimizer({.learning_rate = 0.01});
  cohort::BatchingSampler sampler(cpu, model);
  const auto draw = [&](cohort::Adapter<>& from) {
    const cohort::Request<> request{.prompt = {5, 6, 7},
                                    .samples = 3,
                                    .options = {.max_tokens = 4, .ignore_eos = true, .seed = 1},
                                    .adapter = &from};
    std::vector<cohort::Experience> rows;
    for (const cohort::Completion& reply : cohort::sample(sampler, {request})) {
      rows.push_back(cohort::make_experience({.run = reply.sample}, request.prompt, reply));
      rows.back().reward = reply.sample;
    }
    return rows;
  };

  std::vector<cohort::Experience> rows = draw(adapter);
  cohort::advantages(cpu, cohort::Grpo{}, rows);
  const cohort::UpdateStats stats =
      cohort::update(cpu, model, adapter, optimizer, cohort::ClippedPolicy{}, rows);
  require(stats.compared_tokens == 12 && stats.logprob_gap_max == 0, "the log-probs differ");
  cohort::write_experiences("rows.bin", rows, cohort::ExperienceFormat::binary);
  require(cohort::read_experiences("rows.bin") == rows, "the stored rows differ");

  const std::vector<float> trained = draw(adapter).at(0).logprobs;
  require(trained != rows[0].logprobs, "there was no update");
  cohort::save_adapter(cpu, model, adapter, "adapter");
  auto loaded = cohort::load_adapter(cpu, model, "adapter");
  require(draw(loaded).at(0).logprobs == trained, "the stored adapter differs");
  cohort::save_checkpoint(cpu, "checkpoint", adapter, optimizer.state);
  auto checkpoint = cohort::load_checkpoint(cpu, model, "checkpoint");
  require(draw(checkpoint.adapter).at(0).logprobs == trained, "the checkpoint differs");

  learn(cpu, OneRank{}, OneRank{}, rows);
  std::puts("done");
  return 0;
}
