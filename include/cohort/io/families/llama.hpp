// Llama 2 and 3, and models of their shape, such as SmolLM2.
#pragma once

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_llama(ConfigFile file) {
  file.assume({{"max_position_embeddings", 2048}});
  const LayerSpec layer{read_biased_attention(file, read_rope(file)),
                        read_mlp(file, file.get<bool>("mlp_bias", false))};
  return read_model(file, layer, {.architecture = "llama", .interleaved = true},
                    none_sliding(file));
}

}  // namespace cohort::detail
