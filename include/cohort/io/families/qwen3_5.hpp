// Qwen3.5 and the later models of its type, dense or with experts: gated delta nets in most layers,
// and gated attention in the rest.
#pragma once

#include <vector>

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_qwen3_5_with(ConfigFile file, const MlpSpec& mlp, const char* gguf) {
  file.assume({{"max_position_embeddings", 32768}, {"head_dim", 256}});
  file.allow("hidden_act", {"silu", "swish"});
  file.allow("output_gate_type", {"silu", "swish"});
  file.allow("attn_output_gate", {true});
  file.allow("mlp_only_layers", {Json::array()});
  file.allow("sliding_window");

  // Text has the same position on all three axes of multimodal RoPE, which makes that the usual
  // one.
  ConfigFile rope = rope_parameters(file);
  const auto fraction = rope.get<double>("partial_rotary_factor", 0.25);
  for (const char* key : {"partial_rotary_factor", "mrope_section", "mrope_interleaved"}) {
    rope.json.erase(key);
  }
  AttentionSpec attention = read_biased_attention(file, read_rope(rope, file));
  attention.qk_norm = attention.output_gate = true;
  attention.rope_fraction = fraction;
  const DeltaNetSpec delta{.heads = file.get<Index>("linear_num_value_heads", 32),
                           .key_heads = file.get<Index>("linear_num_key_heads", 16),
                           .key_size = file.get<Index>("linear_key_head_dim", 128),
                           .value_size = file.get<Index>("linear_value_head_dim", 128),
                           .taps = file.get<Index>("linear_conv_kernel_dim", 4)};

  const auto period = file.get<Index>("full_attention_interval", 4);
  check_at_least(file.what + ": full_attention_interval", period, 1);
  const std::vector<bool> linear =
      read_layer_types(file, "linear_attention", [&](Index i) { return (i + 1) % period != 0; });
  ModelConfig config = read_model(file, {attention, mlp}, {.architecture = gguf, .joined = true},
                                  std::vector<bool>(linear.size()));
  for (Index i = 0; i < std::ssize(linear); ++i) {
    config.layers[i].mixer = linear[i] ? MixerSpec(delta) : attention;
  }
  config.norm_offset = 1;
  config.skipped = {"mtp.", "model.visual."};
  return config;
}

inline ModelConfig read_qwen3_5(ConfigFile file) {
  file.assume({{"num_key_value_heads", 4}});
  return read_qwen3_5_with(file, read_mlp(file), "qwen35");
}

inline ModelConfig read_qwen3_5_moe(ConfigFile file) {
  file.assume({{"num_key_value_heads", 2}, {"moe_intermediate_size", 512}});
  file.allow("norm_topk_prob", {true});
  ExpertsSpec experts = read_experts(file, 256);
  experts.shared = file.get<Index>("shared_expert_intermediate_size", 512);
  return read_qwen3_5_with(file, experts, "qwen35moe");
}

}  // namespace cohort::detail
