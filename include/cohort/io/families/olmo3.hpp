// Olmo 3: norms after each part and not before it, a norm over all heads, and windows.
#pragma once

#include <vector>

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_olmo3(ConfigFile file) {
  constexpr double kTheta = 5e5;
  file.assume(
      {{"max_position_embeddings", 2048}, {"rms_norm_eps", 1e-5}, {"sliding_window", 4096}});
  file.allow("rope_theta", {kTheta});  // versions of transformers differ on which layers it is for
  AttentionSpec attention = read_biased_attention(file, {});
  attention.qk_norm = true;
  attention.heads_together = true;
  const LayerSpec layer{.mixer = attention,
                        .mlp = read_mlp(file),
                        .mixer_norm = "",
                        .mlp_norm = "",
                        .mixer_output_norm = "post_attention_layernorm",
                        .mlp_output_norm = "post_feedforward_layernorm"};
  const std::vector<bool> sliding = read_sliding(file, [](Index i) { return (i + 1) % 4 != 0; });
  ModelConfig config = read_model(file, layer, {"olmo2"}, sliding);
  for (Index i = 0; i < std::ssize(sliding); ++i) {
    attention_of(config, i).rope = read_rope(rope_parameters(file, sliding[i], kTheta), file);
  }
  return config;
}

}  // namespace cohort::detail
