// Qwen3 without experts: Llama with a norm on each head of the queries and keys.
#pragma once

#include "cohort/io/families/qwen2.hpp"

namespace cohort::detail {

inline ModelConfig read_qwen3(ConfigFile file) {
  file.assume({{"max_position_embeddings", 32768}, {"num_key_value_heads", 32}, {"head_dim", 128}});
  AttentionSpec attention = read_biased_attention(file, read_rope(file));
  attention.qk_norm = true;
  return read_qwen(file, attention, "qwen3");
}

}  // namespace cohort::detail
