// SmolLM3: Llama with some layers that have no RoPE.
#pragma once

#include <vector>

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_smollm3(ConfigFile file) {
  file.assume({{"max_position_embeddings", 32768},
               {"num_key_value_heads", 4},
               {"rope_theta", 2e6},
               {"tie_word_embeddings", true}});
  const Index layers = read_layer_count(file);
  const auto interval = file.get<Index>("no_rope_layer_interval", 4);
  check_at_least(file.what + ": no_rope_layer_interval", interval, 1);
  // Despite its name, the list has a 1 for each layer with RoPE.
  const auto listed = file.get<std::vector<Index>>("no_rope_layers", std::vector<Index>());
  require(listed.empty() || std::ssize(listed) >= layers, file.what, ": no_rope_layers has ",
          listed.size(), " entries, but there are ", layers, " layers");
  const auto has_rope = [&](Index i) {
    return (listed.empty() ? (i + 1) % interval : listed[i]) != 0;
  };
  const bool windows = file.get<bool>("use_sliding_window", false) && file.has("sliding_window");

  const LayerSpec layer{read_biased_attention(file, read_rope(file)),
                        read_mlp(file, file.get<bool>("mlp_bias", false))};
  ModelConfig config =
      read_model(file, layer, {.architecture = "smollm3", .interleaved = true},
                 read_sliding(file, [&](Index i) { return windows && !has_rope(i); }));
  for (Index i = 0; i < layers; ++i) {
    attention_of(config, i).rope_fraction = has_rope(i) ? 1 : 0;
  }
  return config;
}

}  // namespace cohort::detail
