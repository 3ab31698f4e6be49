// A training step on random prompts and rewards, for any backend: sampling at temperature 1, GRPO
// advantages, the clipped loss, backward and AdamW.
#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/memory.hpp"

namespace cohort::bench {

struct StepShape {
  Index prompts = 4;
  Index prompt_tokens = 64;
  Index samples = 8;
  Index new_tokens = 32;
  SamplerOptions sampler{};
  UpdateOptions update{};
};

/// The budgets of step-short and step-long, in MB: a third of TRL's peaks.
inline constexpr Index kShortMegabytes = 1180;
inline constexpr Index kLongMegabytes = 1950;

/// The shape with the limits that a memory budget sets. At 0 it stays as it is.
inline StepShape within(Index megabytes, const ModelConfig& config, StepShape shape) {
  if (megabytes != 0) {
    const MemoryPlan plan = plan_memory(
        megabytes * kMegabyte, config,
        {.sequence_tokens = shape.prompt_tokens + shape.new_tokens,
         .sequences = std::min(shape.sampler.max_sequences, shape.prompts * shape.samples),
         .rollout_tokens =
             shape.prompts * (shape.prompt_tokens + shape.samples * shape.new_tokens)});
    shape.sampler = plan.sampler;
    shape.update = plan.update;
  }
  return shape;
}

template <Backend B>
class Step {
 public:
  Step(B& backend, const Model<>& model, StepShape shape = {})
      : backend_(backend),
        model_(model),
        shape_(shape),
        adapter_(make_lora(backend, model, {.rank = 16})),
        sampler_(backend, model, shape.sampler) {
    shape_.update.activations = sampler_.activations();
  }

  /// How long the last step spent sampling.
  double sampling_seconds = 0;

  /// Prompts are new at each step and end tokens are ignored, so no work can be left out.
  /// Only a step that does not `reuse` the sampler's activations measures the log-prob gap.
  UpdateStats operator()(bool reuse = true) {
    const RandomStream stream = RandomStream().fork(++steps_);
    std::vector<Request<>> requests;
    for (Index i = 0; i < shape_.prompts; ++i) {
      Request<> request{
          .samples = shape_.samples,
          .options = {.max_tokens = shape_.new_tokens, .ignore_eos = true, .for_training = reuse},
          .adapter = &adapter_};
      for (Index t = 0; t < shape_.prompt_tokens; ++t) {
        request.prompt.push_back(
            static_cast<Token>(stream.fork(i).below(model_.config().vocabulary, t)));
      }
      requests.push_back(std::move(request));
    }
    const auto start = std::chrono::steady_clock::now();
    std::vector<Experience> rows;
    for (const Completion& completion : sample(sampler_, requests)) {
      rows.push_back(make_experience({.task = completion.ticket, .run = completion.sample},
                                     requests[completion.ticket].prompt, completion));
      rows.back().reward = stream.uniform(rows.size());
    }
    sampling_seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    advantages(backend_, Grpo{}, rows);
    return update(backend_, model_, adapter_, optimizer_, ClippedPolicy{}, rows, shape_.update);
  }

 private:
  B& backend_;
  Model<> model_;
  StepShape shape_;
  Adapter<> adapter_;
  AdamW<> optimizer_;
  BatchingSampler<B> sampler_;
  Index steps_ = 0;
};

}  // namespace cohort::bench
