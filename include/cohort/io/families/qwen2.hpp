// Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values.
#pragma once

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_qwen2(const ConfigFile& file) {
  return read_dense(file, {.architecture = "Qwen2ForCausalLM",
                           .gguf_architecture = "qwen2",
                           .context = 32768,
                           .key_heads = 32,
                           .qkv_bias = true});
}

}  // namespace cohort::detail
