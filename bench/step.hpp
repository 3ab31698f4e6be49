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
#include "cohort/sys/free_memory.hpp"
#include "cohort/train/memory.hpp"

namespace cohort::bench {

struct StepShape {
  Index prompts = 4;
  Index prompt_tokens = 64;
  Index samples = 8;
  Index new_tokens = 32;
  SamplerOptions sampler{};
  UpdateOptions update{};

  /// Unless it is 0, each reply's length is uniform from this to `new_tokens`.
  Index fewest_new_tokens = 0;
};

/// The length of a reply. Steps count from 1, and a step's replies from 0. peers/torch_step.py has
/// the same lengths.
inline Index reply_length(const StepShape& shape, Index step, Index reply) {
  const Index fewest = shape.fewest_new_tokens;
  if (fewest == 0 || fewest >= shape.new_tokens) {
    return shape.new_tokens;
  }
  return fewest + RandomStream(step).below(shape.new_tokens - fewest + 1, reply);
}

/// The shape with the limits that the trainer would set: from a budget, or at 0 from free memory.
inline StepShape within(Index megabytes, const ModelConfig& config, StepShape shape) {
  const Index replies = shape.samples * shape.new_tokens;
  const MemoryJob job{
      .sequence_tokens = shape.prompt_tokens + shape.new_tokens,
      .sequences = std::min(shape.sampler.max_sequences, shape.prompts * shape.samples),
      .rollout_tokens = shape.prompts * (shape.prompt_tokens + replies),
      .group_tokens = group_tokens(shape.prompt_tokens, replies)};
  const MemoryPlan plan = megabytes > 0 ? plan_memory(megabytes * kMegabyte, config, job)
                                        : plan_free_memory(detail::free_memory(), config, job);
  shape.sampler = plan.sampler;
  shape.update = plan.update;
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

  /// How long the last step spent sampling, and how many tokens it drew.
  double sampling_seconds = 0;
  Index reply_tokens = 0;

  /// Prompts are new at each step and end tokens are ignored, so no work can be left out.
  /// Only a step that does not `reuse` the sampler's activations measures the log-prob gap.
  UpdateStats operator()(bool reuse = true) {
    const RandomStream stream = RandomStream().fork(++steps_);
    const std::vector<Request<>> requests = make_requests(stream, reuse);
    const auto start = std::chrono::steady_clock::now();
    std::vector<Experience> rows;
    reply_tokens = 0;
    for (const Completion& completion : sample(sampler_, requests)) {
      const Index reply = completion.ticket;
      rows.push_back(
          make_experience({.task = reply / shape_.samples, .run = reply % shape_.samples},
                          requests[reply].prompt, completion));
      rows.back().reward = stream.uniform(rows.size());
      reply_tokens += std::ssize(completion.tokens);
    }
    sampling_seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    advantages(backend_, Grpo{}, rows);
    return update(backend_, model_, adapter_, optimizer_, ClippedPolicy{}, rows, shape_.update);
  }

 private:
  // A request has one length, so each reply has its own. The cache still computes a prompt once.
  std::vector<Request<>> make_requests(RandomStream stream, bool reuse) const {
    std::vector<Request<>> requests;
    for (Index i = 0; i < shape_.prompts; ++i) {
      Request<> request{.options = {.ignore_eos = true, .for_training = reuse},
                        .adapter = &adapter_};
      for (Index t = 0; t < shape_.prompt_tokens; ++t) {
        request.prompt.push_back(
            static_cast<Token>(stream.fork(i).below(model_.config().vocabulary, t)));
      }
      for (Index run = 0; run < shape_.samples; ++run) {
        request.id = requests.size();
        request.options.max_tokens = reply_length(shape_, steps_, std::ssize(requests));
        requests.push_back(request);
      }
    }
    return requests;
  }

  B& backend_;
  Model<> model_;
  StepShape shape_;
  Adapter<> adapter_;
  AdamW<> optimizer_;
  BatchingSampler<B> sampler_;
  Index steps_ = 0;
};

}  // namespace cohort::bench
