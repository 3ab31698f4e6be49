// Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values.
#pragma once

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

/// The layers from `max_window_layers` on may have a window.
inline ModelConfig read_qwen(ConfigFile file, const AttentionSpec& attention, const char* gguf) {
  file.assume({{"sliding_window", 4096}});
  const bool windows = file.get<bool>("use_sliding_window", false) && file.has("sliding_window");
  const auto by_default = [&](Index i) { return i >= file.get<Index>("max_window_layers", 28); };
  return read_model(file, {attention, read_mlp(file)}, {gguf},
                    windows ? read_sliding(file, by_default) : read_sliding(file, nullptr));
}

inline ModelConfig read_qwen2(ConfigFile file) {
  file.assume({{"max_position_embeddings", 32768}, {"num_key_value_heads", 32}});
  AttentionSpec attention = read_attention(file, read_rope(file));
  attention.qkv_bias = true;
  return read_qwen(file, attention, "qwen2");
}

}  // namespace cohort::detail
