// A training step on random prompts and rewards, for any backend: sampling at temperature 1, GRPO
// advantages, the clipped loss, backward and AdamW.
#pragma once

#include <chrono>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/update.hpp"

namespace cohort::bench {

struct StepShape {
  Index prompts = 4;
  Index prompt_tokens = 64;
  Index samples = 8;
  Index new_tokens = 32;
  SamplerOptions sampler{};
  UpdateOptions update{};
};

template <Backend B>
class Step {
 public:
  Step(B& backend, const Model<>& model, StepShape shape = {})
      : backend_(backend),
        model_(model),
        shape_(shape),
        adapter_(make_lora(backend, model, {.rank = 16})),
        sampler_(backend, model, shape.sampler) {}

  /// How long the last step spent sampling.
  double sampling_seconds = 0;

  /// Prompts are new at each step and end tokens are ignored, so no work can be left out.
  UpdateStats operator()() {
    const RandomStream stream = RandomStream().fork(++steps_);
    std::vector<Request<>> requests;
    for (Index i = 0; i < shape_.prompts; ++i) {
      Request<> request{.samples = shape_.samples,
                        .options = {.max_tokens = shape_.new_tokens, .ignore_eos = true},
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
