// Qwen3 with experts in some or all of its layers.
#pragma once

#include <algorithm>
#include <vector>

#include "cohort/io/families/reading.hpp"

namespace cohort::detail {

inline ModelConfig read_qwen3_moe(ConfigFile file) {
  file.assume({{"max_position_embeddings", 32768},
               {"num_key_value_heads", 4},
               {"intermediate_size", 6144},
               {"moe_intermediate_size", 768},
               {"sliding_window", 4096}});
  read_sliding(file, nullptr);  // transformers gives the window to all layers or to none
  if (!file.get<bool>("use_sliding_window", false)) {
    file.json.erase("sliding_window");
  }
  AttentionSpec attention = read_biased_attention(file, read_rope(file));
  attention.qk_norm = true;
  ModelConfig config =
      read_model(file, {attention, read_mlp(file)}, {"qwen3moe"}, all_sliding(file));

  ExpertsSpec experts = read_experts(file, 128);
  experts.normalised = file.get<bool>("norm_topk_prob", false);
  const auto dense = file.get<std::vector<Index>>("mlp_only_layers", std::vector<Index>());
  const auto period = file.get<Index>("decoder_sparse_step", 1);
  check_at_least(file.what + ": decoder_sparse_step", period, 1);
  for (Index i = 0; i < std::ssize(config.layers); ++i) {
    if (experts.experts != 0 && (i + 1) % period == 0 && std::ranges::count(dense, i) == 0) {
      config.layers[i].mlp = experts;
    }
  }
  return config;
}

}  // namespace cohort::detail
