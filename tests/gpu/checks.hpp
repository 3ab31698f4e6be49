// What is asked of a device backend. The same code runs on a GPU, on the kernels' emulation and on
// Thrust's host systems, so it needs no test framework: it measures, and the caller judges.
#pragma once

#include <cfloat>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/update.hpp"
#include "gpu/invariance.hpp"
#include "gpu/serial_kit.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

/// Many kinds of draw from one row of logits, in which many tie.
template <class B>
void draw_cases(detail::Rig<B, float>& rig, Index vocabulary, Index rows) {
  rig.begin(rows, " draws from a vocabulary of ", vocabulary);
  std::vector<float> values = rig.draw(vocabulary, -6, 6);
  for (Index i = 0; i < vocabulary; i += 3) {
    values[i] = std::round(values[i]);
  }
  std::vector<ops::Draw> draws;
  for (Index i = 0; i < rows; ++i) {
    draws.push_back({.uniform = i < 2 ? 0 : RandomStream(1).uniform(i),
                     .greedy = i == 2,
                     .top_k = i % 4 == 1 ? 1 + i * i * i : 0,
                     .top_p = i % 3 == 1 ? 0.05 + 0.9 * RandomStream(2).uniform(i) : 1,
                     .min_p = i % 5 == 4 ? 0.3 : 0});
  }
  const Index count = divide_up(vocabulary, ops::kVocabularyTile);
  const MatrixView<float> logits{rig.place(values).data(), rows, vocabulary, 0};
  const View<float> inverses = rig.vector(rows, 0.5, 2);
  const auto tiles =
      as_matrix(rig.place(std::vector<ops::SoftmaxSums<float>>(rows * count)), count);
  const auto softmax = rig.place(std::vector<ops::SoftmaxRow<float>>(rows));
  rig.run(ops::SoftmaxTiles<float>{logits, inverses, tiles});
  rig.run(ops::SoftmaxMerge<float>{tiles, inverses, softmax});
  rig.record("rows", softmax);
  const View<Token> tokens = rig.place(std::vector<Token>(rows));
  rig.run(ops::Sample<float>{logits, tiles, softmax, inverses, rig.place(draws), tokens});
  rig.record("tokens", tokens);
  const Index listed = std::min<Index>(vocabulary, 20);
  const RaggedView<Token> top{rig.place(std::vector<Token>(listed)),
                              rig.place(std::vector<Index>{0, listed})};
  rig.run(ops::TopTokens<float>{logits.slice_rows(0, 1), top});
  rig.record("lists", top.values);
}

/// Products with more rows than the conformance kit has, which take larger tiles.
template <class B>
void tall_cases(detail::Rig<B, float>& rig, Index rows, Index inputs, Index outputs) {
  rig.begin(rows, " rows, ", inputs, " inputs, ", outputs, " outputs");
  detail::product_cases(rig, rows, rig.template weights<bf16>(outputs, inputs),
                        ops::Arithmetic::full);
  const MatrixView<float> out = rig.matrix(rows, 3);
  const ops::LoraSegment<float> down[] = {
      {rig.matrix(rows, inputs), rig.matrix(inputs, 3), out, 2}};
  rig.run(ops::LoraDown<float>{down});
  rig.record("out", out);
}

/// Attention to keys and values in bf16, with rows that start at whole words and rows that do not.
template <class B>
std::vector<detail::Observation> observe_bf16_attention(B& backend) {
  using Input = ops::AttentionInput<float, bf16>;
  detail::Rig<B, float> rig(backend);
  detail::attention_cases(rig, 6, 2, 6, 2, Input{.window = 70, .softcap = 2});
  detail::attention_cases(rig, 1, 1, 130, 1, Input{});
  rig.gap = 8;
  detail::attention_cases(rig, 2, 1, 96, 1, Input{});
  detail::attention_cases(rig, 1, 1, 256, 1, Input{.window = 9});
  return std::move(rig.observations);
}

/// Sizes on the edges of the GPU kernels, which the conformance kit does not reach: spans of
/// several tiles, wide heads and rows, large groups, and more tiles of logits than a warp has
/// lanes.
template <class B>
std::vector<detail::Observation> observe_edges(B& backend) {
  detail::Rig<B, float> rig(backend);
  detail::attention_cases(rig, 2, 1, 8, 4);
  detail::attention_cases(rig, 9, 1, 4);
  detail::attention_cases(rig, 1, 1, 70, 2);
  detail::attention_cases(rig, 1, 1, 130);
  detail::attention_cases(rig, 1, 1, 4, 4, {.window = 20});
  detail::attention_cases(rig, 1, 1, 4, 4, {.window = 150, .softcap = 2});
  detail::lora_cases(rig, 1, 900, 3);
  detail::row_cases(rig, 1, 515);
  tall_cases(rig, 70, 260, 140);
  tall_cases(rig, 1100, 9, 5);
  draw_cases(rig, 1, 3);
  draw_cases(rig, 1500, 40);
  draw_cases(rig, 70001, 6);
  rig.gap = 8;  // so that rows start at whole words
  detail::attention_cases(rig, 2, 1, 72, 1, {.window = 30});
  return std::move(rig.observations);
}

struct Outcome {
  std::vector<float> logprobs;
  std::vector<float> entropies;
  std::vector<float> gradients;  ///< of each adapter, one after the other
};

/// Forward and backward over a tree of sequences, under two adapters and the base model.
template <class B>
Outcome outcome_on(B& backend, const ModelConfig& config, Index longest) {
  const Model<> model = random_model(backend, config);
  Adapter<> adapters[] = {random_adapter(backend, model, 1),
                          random_adapter(backend, model, 2, {.rank = 9, .alpha = 2})};
  const auto tokens = branching_tokens(3, 8, longest);
  std::vector<Sequence<>> sequences;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    sequences.push_back({view(tokens[i]), 2, i == 7 ? nullptr : &adapters[i / 5], 0.8});
  }
  Pass<> pass = forward(backend, model, sequences);
  Outcome outcome{download(backend, pass.logprobs()), download(backend, pass.entropies()), {}};
  std::vector<float> slopes(outcome.logprobs.size());
  for (std::size_t i = 0; i < slopes.size(); ++i) {
    slopes[i] = static_cast<float>(RandomStream(4).uniform(i) - 0.5);
  }
  const Buffer<float> uploaded = upload(backend, slopes);
  backward(backend, pass, view(uploaded), view(uploaded));
  for (const Adapter<>& adapter : adapters) {
    const std::vector<float> gradient = download(backend, adapter.gradient());
    outcome.gradients.insert(outcome.gradients.end(), gradient.begin(), gradient.end());
  }
  return outcome;
}

/// Replies with their log-probs from the sampler, and a gradient through the head's Jacobians.
template <class B>
Outcome rollout_on(B& backend, const ModelConfig& config) {
  const Model<> model = random_model(backend, config);
  Adapter<> adapter = random_adapter(backend, model, 1, {.rank = 3});
  BatchingSampler sampler(backend, model, {.kept_bytes = 1 << 24});
  const Request<> request{.prompt = random_tokens(RandomStream(1), 12, config.vocabulary),
                          .samples = 4,
                          .options = {.max_tokens = 5, .ignore_eos = true},
                          .adapter = &adapter};
  Outcome outcome;
  std::vector<std::vector<Token>> replies(request.samples, request.prompt);
  std::vector<Sequence<>> sequences;
  for (const Completion& completion : sample(sampler, {request})) {
    std::vector<Token>& tokens = replies[completion.sample];
    tokens.insert(tokens.end(), completion.tokens.begin(), completion.tokens.end());
    sequences.push_back({view(tokens), std::ssize(request.prompt), &adapter});
    outcome.logprobs.insert(outcome.logprobs.end(), completion.logprobs.begin(),
                            completion.logprobs.end());
  }
  Pass<> pass = forward(backend, model, sequences);
  outcome.entropies = download(backend, pass.entropies());
  backward(backend, pass, pass.logprobs());
  outcome.gradients = download(backend, adapter.gradient());
  return outcome;
}

struct Training {
  std::vector<double> rewards;  ///< the mean at each step
  std::vector<float> parameters;
  double logprob_gap = 0;
};

/// GRPO, with a reward for tokens from the first quarter of the vocabulary.
template <class B>
Training train_on(B& backend, const ModelConfig& config, Index steps) {
  const Model<> model = random_model(backend, config);
  Adapter<> adapter = make_lora(backend, model, with_head(8));
  AdamW<> optimizer({.learning_rate = 0.1});
  BatchingSampler sampler(backend, model);
  Training training;
  for (Index step = 0; step < steps; ++step) {
    std::vector<Request<>> requests;
    for (const double top_p : {1.0, 0.95}) {
      requests.push_back(
          {.prompt = random_tokens(RandomStream(step).fork(requests.size()), 12, config.vocabulary),
           .samples = 6,
           .options = {.max_tokens = 8, .top_p = top_p},
           .adapter = &adapter});
    }
    std::vector<Experience> rows;
    double total = 0;
    for (const Completion& completion : sample(sampler, requests)) {
      rows.push_back(make_experience({.task = completion.ticket, .run = completion.sample},
                                     requests[completion.ticket].prompt, completion));
      double reward = 0;
      for (const Token token : completion.tokens) {
        reward += token < config.vocabulary / 4 ? 0.125 : 0;
      }
      rows.back().reward = reward;
      total += reward;
    }
    advantages(backend, Grpo{}, rows);
    const UpdateStats stats = update(backend, model, adapter, optimizer, ClippedPolicy{}, rows);
    training.rewards.push_back(total / static_cast<double>(rows.size()));
    if (!(stats.logprob_gap_max <= training.logprob_gap)) {
      training.logprob_gap = stats.logprob_gap_max;
    }
  }
  training.parameters = download(backend, adapter.parameters());
  return training;
}

// The same on Serial, compiled once in reference.cpp.
std::vector<detail::Observation> edges_on_serial();
std::vector<detail::Observation> bf16_attention_on_serial();
Outcome outcome_on_serial(const ModelConfig& config, Index longest);
Outcome rollout_on_serial(const ModelConfig& config);
Training train_on_serial(const ModelConfig& config, Index steps);

/// The tolerance is the kit's, but a token that is one id off must fail.
template <class B>
ConformanceReport check_edges(B& backend) {
  const std::vector<detail::Observation> found = observe_edges(backend);
  const std::vector<detail::Observation> expected = edges_on_serial();
  ConformanceReport report;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const bool has_tokens = expected[i].op == "Sample" || expected[i].op == "TopTokens";
    detail::compare_observations({found[i]}, {expected[i]},
                                 has_tokens ? 0 : ConformanceOptions().tolerance * FLT_EPSILON,
                                 report);
  }
  return report;
}

/// The kernels round queries, probabilities and their gradients too, and the generic forms do not.
template <class B>
ConformanceReport check_bf16_attention(B& backend) {
  ConformanceReport report;
  detail::compare_observations(observe_bf16_attention(backend), bf16_attention_on_serial(), 1e-2,
                               report);
  return report;
}

}  // namespace cohort::test
