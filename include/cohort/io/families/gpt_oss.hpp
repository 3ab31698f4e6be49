// gpt-oss: experts with a clamped activation, attention sinks, and a window in every other layer.
#pragma once

#include <string>

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_gpt_oss(ConfigFile file) {
  file.assume({{"max_position_embeddings", 131072},
               {"num_key_value_heads", 8},
               {"head_dim", 64},
               {"sliding_window", 128},
               {"rms_norm_eps", 1e-5},
               {"rope_theta", 1.5e5},
               {"attention_bias", true}});
  if (!file.has("rope_parameters") && !file.has("rope_scaling")) {
    file.json["rope_parameters"] = {
        {"rope_type", "yarn"}, {"factor", 32}, {"truncate", false}, {kOriginalContext, 4096}};
  }
  const bool quantised = file.has("quantization_config");
  if (quantised) {
    const ConfigFile quantization = file.inner("quantization_config");
    quantization.get<std::string>("quant_method");
    quantization.allow("quant_method", {"mxfp4"});
  }
  AttentionSpec attention = read_biased_attention(file, read_rope(file));
  attention.sinks = true;
  const ExpertsSpec experts{
      .experts = file.get<Index>("num_local_experts", file.get<Index>("num_experts", 128)),
      .chosen = file.get<Index>("num_experts_per_tok", 4),
      .intermediate = file.get<Index>("intermediate_size"),
      .form = ExpertsSpec::Form::gpt_oss,
      .limit = file.get<double>("swiglu_limit", 7),
      .steepness = file.get<double>("swiglu_alpha", 1.702),
      .mxfp4 = quantised};
  return read_model(file, {attention, experts}, {"gpt-oss"},
                    read_sliding(file, [](Index i) { return i % 2 == 0; }));
}

}  // namespace cohort::detail
