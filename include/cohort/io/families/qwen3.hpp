// Qwen3 without experts: Llama with a norm on each head of the queries and keys.
#pragma once

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_qwen3(const ConfigFile& file) {
  const bool bias = file.get<bool>("attention_bias", false);
  return read_dense(file, {.architecture = "Qwen3ForCausalLM",
                           .gguf_architecture = "qwen3",
                           .context = 32768,
                           .key_heads = 32,
                           .head_size = 128,
                           .qkv_bias = bias,
                           .output_bias = bias,
                           .qk_norm = true});
}

}  // namespace cohort::detail
