// Phi-3 and Phi-4: Llama with joined projections, LongRoPE and partial RoPE.
#pragma once

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_phi3(ConfigFile file) {
  file.assume(
      {{"max_position_embeddings", 4096}, {kOriginalContext, 4096}, {"rms_norm_eps", 1e-5}});
  file.allow("layer_types");
  for (const char* key : {"attention_bias", "mlp_bias", "lm_head_bias"}) {
    file.allow(key, {false});
  }
  ConfigFile given = rope_parameters(file);
  if (rope_type(given) == "su" || rope_type(given) == "yarn") {  // its earlier names
    given.json["rope_type"] = "longrope";
  }
  const auto fraction = given.get<double>("partial_rotary_factor", 1);
  given.json.erase("partial_rotary_factor");

  AttentionSpec attention = read_attention(file, read_rope(given, file));
  attention.rope_fraction = fraction;
  attention.joined = "qkv_proj";
  GatedMlpSpec mlp = read_mlp(file);
  mlp.joined = "gate_up_proj";
  return read_model(file, {attention, mlp}, {.architecture = "phi3", .joined = true},
                    all_sliding(file));
}

}  // namespace cohort::detail
