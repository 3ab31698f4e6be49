// Gemma 2 and 3: norms before and after each part, GELU, scaled embeddings and windows.
#pragma once

#include <cmath>
#include <utility>
#include <vector>

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

/// What all Gemmas share. The last of each `period` layers has no window.
inline std::vector<bool> assume_gemma(ConfigFile& file, Index period) {
  file.assume({{"hidden_size", 2304},
               {"intermediate_size", 9216},
               {"num_attention_heads", 8},
               {"num_key_value_heads", 4},
               {"head_dim", 256},
               {"hidden_activation", "gelu_pytorch_tanh"},
               {"tie_word_embeddings", true}});
  check_at_least(file.what + ": sliding_window_pattern", period, 1);
  return read_sliding(file, [&](Index i) { return (i + 1) % period != 0; });
}

inline ModelConfig read_gemma(const ConfigFile& file, const AttentionSpec& attention,
                              const char* gguf, const std::vector<bool>& sliding) {
  const LayerSpec layer{
      .mixer = attention,
      .mlp = GatedMlpSpec{.intermediate = file.get<Index>("intermediate_size"),
                          .activation = read_activation(file, "hidden_activation")},
      .mlp_norm = "pre_feedforward_layernorm",
      .mixer_output_norm = "post_attention_layernorm",
      .mlp_output_norm = "post_feedforward_layernorm"};
  ModelConfig config = read_model(file, layer, {gguf}, sliding);
  config.embedding_scale = std::sqrt(config.hidden);
  config.logit_softcap = file.get<double>("final_logit_softcapping", 0);
  return config;
}

inline AttentionSpec read_scaled_attention(const ConfigFile& file, RopeConfig rope) {
  file.allow("use_bidirectional_attention", {false});
  AttentionSpec attention = read_biased_attention(file, std::move(rope));
  attention.scale = 1 / std::sqrt(file.get<double>("query_pre_attn_scalar", 256));
  return attention;
}

inline ModelConfig read_gemma2(ConfigFile file) {
  file.assume({{"max_position_embeddings", 8192},
               {"sliding_window", 4096},
               {"final_logit_softcapping", 30},
               {"attn_logit_softcapping", 50}});
  const std::vector<bool> sliding = assume_gemma(file, 2);
  AttentionSpec attention = read_scaled_attention(file, read_rope(file));
  attention.softcap = file.get<double>("attn_logit_softcapping", 0);
  ModelConfig config = read_gemma(file, attention, "gemma2", sliding);
  config.norm_offset = 1;
  return config;
}

/// Its config still has `attn_logit_softcapping`, which has no effect in transformers.
inline ModelConfig read_gemma3(ConfigFile file) {
  file.assume({{"vocab_size", 262208},
               {"num_hidden_layers", 26},
               {"max_position_embeddings", 131072},
               {"sliding_window", 4096}});
  const std::vector<bool> sliding =
      assume_gemma(file, file.get<Index>("sliding_window_pattern", 6));
  AttentionSpec attention = read_scaled_attention(file, {});
  attention.qk_norm = true;
  ModelConfig config = read_gemma(file, attention, "gemma3", sliding);
  config.norm_offset = 1;
  for (Index i = 0; i < std::ssize(sliding); ++i) {
    const double theta = sliding[i] ? file.get<double>("rope_local_base_freq", 1e4)
                                    : file.get<double>("rope_theta", 1e6);
    attention_of(config, i).rope = read_rope(rope_parameters(file, sliding[i], theta), file);
  }
  return config;
}

}  // namespace cohort::detail
