// LFM2 and LFM2.5, dense: gated short convolutions in most layers, and attention in the rest.
#pragma once

#include <algorithm>
#include <vector>

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline Index lfm2_intermediate(const ConfigFile& file) {
  auto size = file.get<Index>("block_ff_dim", file.get<Index>("intermediate_size", 12288));
  check_range(file.what + ": block_ff_dim", size, 1, 1 << 20);
  if (!file.get<bool>("block_auto_adjust_ff_dim", true)) {
    return size;
  }
  size = 2 * size / 3;
  if (!file.has("block_ffn_dim_multiplier")) {
    return size;
  }
  const auto factor = file.get<double>("block_ffn_dim_multiplier");
  const auto unit = file.get<Index>("block_multiple_of", 256);
  check_range(file.what + ": block_ffn_dim_multiplier", factor, 0, 1 << 10);
  check_range(file.what + ": block_multiple_of", unit, 1, 1 << 20);
  return round_up(static_cast<Index>(factor * static_cast<double>(size)), unit);
}

inline ModelConfig read_lfm2(ConfigFile file) {
  file.assume({{"max_position_embeddings", 128000},
               {"num_key_value_heads", 8},
               {"rope_theta", 1e6},
               {"block_ffn_dim_multiplier", 1}});
  file.allow("block_use_swiglu", {true});
  file.allow("sliding_window");
  AttentionSpec attention = read_attention(file, read_rope(file));
  attention.qk_norm = true;
  attention.output = "out_proj";
  attention.query_norm = "q_layernorm.weight";
  attention.key_norm = "k_layernorm.weight";
  const GatedMlpSpec mlp{.intermediate = lfm2_intermediate(file),
                         .module = "feed_forward",
                         .down = "w2",
                         .gate = "w1",
                         .up = "w3"};
  const ShortConvolutionSpec convolution{file.get<Index>("conv_L_cache", 3),
                                         file.get<bool>("conv_bias", false)};

  const auto full = file.get<std::vector<Index>>("full_attn_idxs", std::vector<Index>());
  const std::vector<bool> convolves = read_layer_types(file, "conv", [&](Index i) {
    return file.has("full_attn_idxs") && std::ranges::count(full, i) == 0;
  });
  ModelConfig config =
      read_model(file, {attention, mlp, "operator_norm", "ffn_norm"},
                 {.architecture = "lfm2", .joined = true}, std::vector<bool>(convolves.size()));
  for (Index i = 0; i < std::ssize(convolves); ++i) {
    config.layers[i].mixer = convolves[i] ? MixerSpec(convolution) : attention;
  }
  config.norm_epsilon = file.get<double>("norm_eps", 1e-5);
  config.tied_head = file.get<bool>("tie_embedding", file.get<bool>("tie_word_embeddings", true));
  config.final_norm = "embedding_norm";
  return config;
}

}  // namespace cohort::detail
