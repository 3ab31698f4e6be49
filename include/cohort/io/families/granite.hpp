// Granite without experts or Mamba layers: Llama with four multipliers.
#pragma once

#include <string>
#include <utility>

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_multiplied(ConfigFile file, const GatedMlpSpec& mlp, bool rope) {
  file.assume({{"max_position_embeddings", 2048}});
  AttentionSpec attention = read_biased_attention(file, read_rope(file));
  attention.scale = file.get<double>("attention_multiplier", 1);
  check_positive(file.what + ": attention_multiplier", attention.scale);
  attention.rope_fraction = rope ? 1 : 0;
  const LayerSpec layer{
      .mixer = attention, .mlp = mlp, .residual_scale = file.get<double>("residual_multiplier", 1)};
  ModelConfig config =
      read_model(file, layer, {.architecture = "granite", .interleaved = true}, none_sliding(file));
  config.embedding_scale = file.get<double>("embedding_multiplier", 1);
  config.logit_scale = 1 / file.get<double>("logits_scaling", 1);
  return config;
}

inline ModelConfig read_granite(ConfigFile file) {
  const GatedMlpSpec mlp = read_mlp(file, file.get<bool>("mlp_bias", false));
  return read_multiplied(std::move(file), mlp, true);
}

/// Granite 4.0, whose dense models keep only the shared MLP of its mixtures of experts.
inline ModelConfig read_granite_hybrid(ConfigFile file) {
  file.assume({{"num_local_experts", 8}});
  file.allow("num_local_experts", {0});
  file.allow("layers_block_type");
  file.allow("normalization_function", {"rmsnorm"});
  file.allow("position_embedding_type", {"rope", "nope"});
  require(file.has("layer_types"), file.what,
          ": without layer_types all layers are Mamba's, which are not supported");
  const GatedMlpSpec mlp{.intermediate = file.get<Index>("shared_intermediate_size", 1024),
                         .activation = read_activation(file, "hidden_act"),
                         .module = "shared_mlp",
                         .down = "output_linear",
                         .joined = "input_linear"};
  const bool rope = file.get<std::string>("position_embedding_type", "nope") == "rope";
  return read_multiplied(std::move(file), mlp, rope);
}

}  // namespace cohort::detail
