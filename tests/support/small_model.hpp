// Small models, adapters and token sequences, all from seeds.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "cohort/model/random.hpp"
#include "cohort/tree/forward.hpp"

namespace cohort::test {

/// It has every bias, and no width is a multiple of a vector.
inline LayerSpec small_layer(bool qk_norm = true, Index intermediate = 38) {
  return {AttentionSpec{.heads = 4,
                        .key_heads = 2,
                        .head_size = 6,
                        .qkv_bias = true,
                        .output_bias = true,
                        .qk_norm = qk_norm},
          GatedMlpSpec{.intermediate = intermediate, .bias = true}};
}

/// The vocabulary has two tiles.
inline ModelConfig small_config(Index layers = 2, const LayerSpec& layer = small_layer()) {
  return {.vocabulary = 1100,
          .hidden = 22,
          .layers = std::vector(layers, layer),
          .context = 96,
          .tied_head = true};
}

/// Layers that differ from each other in every way that a description allows.
inline ModelConfig varied_config() {
  ModelConfig config = small_config();
  config.layers = {
      {AttentionSpec{.heads = 4,
                     .key_heads = 1,
                     .head_size = 8,
                     .qk_norm = true,
                     .rope_fraction = 0.5,
                     .window = 3},
       GatedMlpSpec{.intermediate = 20, .activation = ops::Activation::gelu_tanh}},
      {AttentionSpec{.heads = 4, .key_heads = 4, .head_size = 5, .rope_fraction = 0, .scale = 0.7},
       GatedMlpSpec{.intermediate = 64}, "first_norm", "second_norm"},
      {AttentionSpec{
           .heads = 6, .key_heads = 2, .head_size = 4, .rope = {.theta = 50}, .softcap = 1.5},
       GatedMlpSpec{.intermediate = 9, .bias = true}}};
  config.logit_softcap = 4;
  return config;
}

/// The options that the families add to those: joined modules, norms after a part, multipliers,
/// layers that read another's keys, and per-layer embeddings.
inline ModelConfig family_config() {
  const AttentionSpec local{.heads = 4,
                            .key_heads = 2,
                            .head_size = 6,
                            .rope = {.scaling = RopeConfig::Scaling::yarn,
                                     .factor = 4,
                                     .original_context = 8,
                                     .amplitude = 1.1,
                                     .query_growth = 0.2},
                            .qkv_bias = true,
                            .qk_norm = true,
                            .window = 5,
                            .heads_together = true,
                            .joined = "qkv_proj"};
  const AttentionSpec global{.heads = 4,
                             .key_heads = 1,
                             .head_size = 8,
                             .rope = {.turning = 0.5},
                             .qk_norm = true,
                             .value_norm = true,
                             .values_from_keys = true};
  ModelConfig config = small_config();
  config.layers.assign(5, {.mixer = global,
                           .mlp = GatedMlpSpec{.intermediate = 20, .joined = "gate_up_proj"},
                           .mlp_norm = "",
                           .mixer_output_norm = "after_mixer_norm",
                           .residual_scale = 0.6,
                           .extra = LayerEmbeddingSpec{.width = 7},
                           .extra_output_norm = "after_extra_norm",
                           .scalar = "layer_scalar"});
  config.layers[0].mixer = config.layers[2].mixer = local;
  config.layers[1].mlp_output_norm = config.layers[4].mlp_output_norm = "after_mlp_norm";
  for (const auto& [layer, source] : {std::pair{2, 0}, {3, 1}, {4, 1}}) {
    std::get<AttentionSpec>(config.layers[layer].mixer).keys_from = source;
  }
  std::get<AttentionSpec>(config.layers[2].mixer).joined = "";
  config.embedding_scale = 2;
  config.logit_scale = 0.5;
  config.norm_offset = 0.25;
  return config;
}

/// Both kinds of recurrent layer, around attention with a gate and sinks.
inline ModelConfig hybrid_config() {
  const DeltaNetSpec net{.heads = 8, .key_heads = 4, .key_size = 5, .value_size = 7};
  const AttentionSpec attention{.heads = 4,
                                .key_heads = 2,
                                .head_size = 6,
                                .qk_norm = true,
                                .output_gate = true,
                                .sinks = true};
  const GatedMlpSpec mlp{.intermediate = 20};
  ModelConfig config = small_config();
  config.layers = {{ShortConvolutionSpec{.bias = true}, mlp}, {net, mlp}, {attention, mlp}};
  config.norm_epsilon = 1e-3;  // the norm of a head that reads almost nothing magnifies rounding
  return config;
}

/// Each form of experts.
inline ModelConfig experts_config() {
  using Form = ExpertsSpec::Form;
  ModelConfig config = small_config(3, small_layer(false));
  config.layers[0].mlp =
      ExpertsSpec{.experts = 5, .chosen = 2, .intermediate = 9, .shared = 7, .normalised = false};
  config.layers[1].mlp = ExpertsSpec{.experts = 4,
                                     .chosen = 3,
                                     .intermediate = 6,
                                     .shared = 10,
                                     .form = Form::gemma,
                                     .activation = ops::Activation::gelu_tanh};
  config.layers[2].mlp = ExpertsSpec{.experts = 4,
                                     .chosen = 2,
                                     .intermediate = 34,
                                     .form = Form::gpt_oss,
                                     .limit = 2,
                                     .mxfp4 = true};
  return config;
}

inline LoraConfig with_head(Index rank) {
  LoraConfig config{.rank = rank, .alpha = 4};
  config.targets.emplace_back("lm_head");
  return config;
}

/// An adapter whose A and B are both far from zero. The default targets stand for all modules.
template <class B, class T>
Adapter<T> random_adapter(B& backend, const Model<T>& model, std::uint64_t seed,
                          LoraConfig config = with_head(3)) {
  const bool head = config.targets == with_head(1).targets;
  if (head || config.targets == LoraConfig().targets) {
    config.targets = linear_names(model.config());
    config.targets.resize(config.targets.size() + (head ? 1 : 0), "lm_head");
    if (std::holds_alternative<ExpertsSpec>(model.config().layers[0].mlp)) {
      config.targets.emplace_back("router");
    }
  }
  Adapter<T> adapter = make_lora(backend, model, config);
  std::vector<T> values(adapter.parameters().size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(0.4 * (RandomStream(seed).uniform(i) - 0.5));
  }
  copy(backend, adapter.edit_parameters(), view(values), Direction::to_backend);
  return adapter;
}

inline std::vector<Token> random_tokens(RandomStream stream, Index count, Index vocabulary = 1100) {
  std::vector<Token> tokens(count);
  for (Index i = 0; i < count; ++i) {
    tokens[i] = static_cast<Token>(stream.below(vocabulary, i));
  }
  return tokens;
}

/// Sequences that each start as an earlier one does; the second repeats the first, and the third
/// stops short of it.
inline std::vector<std::vector<Token>> branching_tokens(std::uint64_t seed, Index rows,
                                                        Index longest) {
  const RandomStream stream(seed);
  std::vector<std::vector<Token>> all(3, random_tokens(stream, longest / 2));
  all[2].resize(longest / 4 + 2);
  for (Index row = 3; row < rows; ++row) {
    const RandomStream own = stream.fork(row);
    std::vector<Token> tokens = all[own.below(row, 0)];
    tokens.resize(std::min<Index>(own.below(std::ssize(tokens), 1), longest / 2));
    for (const Token token : random_tokens(own.fork(0), 2 + own.below(longest / 2 - 1, 2))) {
      tokens.push_back(token);
    }
    all.push_back(tokens);
  }
  return all;
}

template <class B, class T>
std::vector<T> logprobs_of(B& backend, const Model<T>& model,
                           const std::vector<Sequence<T>>& sequences) {
  return download(backend, forward(backend, model, sequences, {.for_backward = false}).logprobs());
}

/// The largest difference, over the largest of the expected values, which must not all be 0.
template <class T, class U>
double relative_error(const std::vector<T>& found, const std::vector<U>& expected) {
  double difference = found.size() == expected.size() ? 0 : INFINITY;
  double largest = 0;
  for (std::size_t i = 0; i < std::min(found.size(), expected.size()); ++i) {
    const double distance = std::abs(double{found[i]} - expected[i]);
    difference = std::isnan(distance) ? INFINITY : std::max(difference, distance);
    largest = std::max<double>(largest, std::abs(expected[i]));
  }
  return difference / largest;
}

}  // namespace cohort::test
