// Whether a backend gives a row the same bits in any batch. It needs no test framework.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "cohort/loss/clipped.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/update.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

/// One tenant's group of samples, alone and beside two others.
template <class B>
class InvarianceCheck {
 public:
  std::vector<std::string> faults;

  InvarianceCheck(B& backend, const ModelConfig& config, Index prompt)
      : backend_(backend),
        model_(random_model(backend, config)),
        own_(random_adapter(backend, model_, 1, {.rank = 3})),
        other_(random_adapter(backend, model_, 2, with_head(17))),
        sampler_(backend, model_, {.prefill_tokens = 23, .kept_bytes = 1 << 26}) {
    const auto request = [&](Index length, Index samples, Index tokens, const Adapter<>* adapter) {
      return Request<>{random_tokens(RandomStream(length), length, config.vocabulary),
                       samples,
                       {.max_tokens = tokens, .ignore_eos = true},
                       adapter};
    };
    const Request<> mine = request(prompt, 2, 5, &own_);
    BatchingSampler lone(backend, model_);
    for (const Completion& completion : sample(lone, {mine})) {
      rows_.push_back(make_experience({.run = completion.sample}, mine.prompt, completion));
      rows_.back().advantages.assign(5, completion.sample == 0 ? 1.0F : -0.5F);
    }
    const auto crowded =
        sample(sampler_, {request(3, 1, 9, nullptr), request(6, 2, 3, &other_), mine});
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      expect(std::ranges::equal(crowded[3 + i].logprobs, rows_[i].logprobs),
             "the sampler's log-probs change beside other tenants");
    }
    check_trainer();
    check_kept_activations();
  }

 private:
  void expect(bool holds, const char* fault) {
    if (!holds && std::ranges::count(faults, fault) == 0) {
      faults.emplace_back(fault);
    }
  }

  // Returns the tenant's gradient.
  std::vector<float> train(std::vector<Sequence<>> sequences) {
    const Index others = std::ssize(sequences);
    std::vector<float> sampled;
    for (const Experience& row : rows_) {
      sequences.push_back({view(row.tokens), row.prompt_length, &own_});
      sampled.insert(sampled.end(), row.logprobs.begin(), row.logprobs.end());
    }
    Pass<> pass = forward(backend_, model_, sequences);
    const std::vector<float> scored = download(backend_, pass.logprobs());
    expect(std::equal(sampled.rbegin(), sampled.rend(), scored.rbegin()),
           others == 0 ? "the trainer's log-probs are not the sampler's"
                       : "the trainer's log-probs beside other tenants are not the sampler's");
    backward(backend_, pass, pass.logprobs());
    return take_gradient();
  }

  void check_trainer() {
    const std::vector<Token> tokens =
        random_tokens(RandomStream(7), 21, model_.config().vocabulary);
    expect(train({}) == train({{view(tokens), 14, &other_}}),
           "the gradient changes beside other tenants");
  }

  void check_kept_activations() {
    accumulate_gradient(backend_, model_, own_, ClippedPolicy{}, rows_);
    const std::vector<float> computed = take_gradient();
    const UpdateStats stats = accumulate_gradient(backend_, model_, own_, ClippedPolicy{}, rows_,
                                                  {.activations = sampler_.activations()});
    expect(stats.computed_tokens == 0, "the update does not find the rollout's activations");
    expect(take_gradient() == computed, "the gradient changes with the rollout's activations");
    expect(std::ranges::count(computed, 0) < std::ssize(computed) / 2, "the gradient is mostly 0");
  }

  std::vector<float> take_gradient() {
    std::vector<float> gradient = download(backend_, own_.gradient());
    own_.clear_gradient();
    return gradient;
  }

  B& backend_;
  Model<> model_;
  Adapter<> own_;
  Adapter<> other_;
  BatchingSampler<B> sampler_;
  std::vector<Experience> rows_;
};

/// Empty if all the bits agree. By default the prompt ends just before a tile of keys does.
template <class B>
std::vector<std::string> invariance_faults(B& backend, const ModelConfig& config,
                                           Index prompt = 62) {
  return InvarianceCheck<B>(backend, config, prompt).faults;
}

}  // namespace cohort::test
