// Llama 2 and 3, and models of their shape, such as SmolLM2.
#pragma once

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_llama(const ConfigFile& file) {
  file.allow("sliding_window");
  const bool bias = file.get<bool>("attention_bias", false);
  return read_dense(file, {.architecture = "LlamaForCausalLM",
                           .gguf_architecture = "llama",
                           .gguf_interleaved = true,
                           .context = 2048,
                           .qkv_bias = bias,
                           .output_bias = bias,
                           .mlp_bias = file.get<bool>("mlp_bias", false)});
}

}  // namespace cohort::detail
