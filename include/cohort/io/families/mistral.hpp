// Mistral and Ministral: Llama with a window. Ministral 3 also scales its queries by position.
#pragma once

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_mistral(ConfigFile file) {
  file.assume(
      {{"max_position_embeddings", 131072}, {"num_key_value_heads", 8}, {"sliding_window", 4096}});
  return read_model(file, {read_attention(file, read_rope(file)), read_mlp(file)},
                    {.architecture = "llama", .interleaved = true},
                    read_sliding(file, [&](Index) { return file.has("sliding_window"); }));
}

inline ModelConfig read_ministral3(ConfigFile file) {
  file.assume({{"max_position_embeddings", 262144},
               {"num_key_value_heads", 8},
               {"head_dim", 128},
               {"rms_norm_eps", 1e-5}});
  file.allow("layer_types");
  ConfigFile given = rope_parameters(file);
  const auto growth = given.get<double>("llama_4_scaling_beta");
  given.json.erase("llama_4_scaling_beta");
  AttentionSpec attention = read_attention(file, read_rope(given, file));
  attention.rope.query_growth = growth;
  return read_model(file, {attention, read_mlp(file)},
                    {.architecture = "mistral3", .interleaved = true}, all_sliding(file));
}

}  // namespace cohort::detail
