// Causal grouped-query attention with RoPE, as a part of a layer. nn/attention.hpp computes it.
#pragma once

#include <utility>

#include "cohort/model/inventory.hpp"

namespace cohort {

struct AttentionSpec {
  Index heads = 0;
  Index key_heads = 0;
  Index head_size = 0;
  RopeConfig rope{};
  bool qkv_bias = false;
  bool output_bias = false;
  bool qk_norm = false;      ///< normalise each head of the queries and the keys
  double rope_fraction = 1;  ///< RoPE rotates this much of each head; at 0, none
  Index window = 0;          ///< how many keys a query sees, its own included; 0 for all
  double scale = 0;          ///< multiplies q · k; 0 for 1 / √head_size
  double softcap = 0;        ///< a score s becomes softcap · tanh(s / softcap); 0 for none

  Index rotated() const {
    return static_cast<Index>(static_cast<double>(head_size) * rope_fraction);
  }
};

namespace detail {

inline void check_part(const AttentionSpec& spec) {
  check_range("model config: heads", spec.heads, 1, 1 << 12);
  check_range("model config: key_heads", spec.key_heads, 1, 1 << 12);
  check_range("model config: head_size", spec.head_size, 1, 1 << 12);
  require(spec.heads % spec.key_heads == 0, "model config: ", spec.heads,
          " attention heads are not a multiple of ", spec.key_heads, " key-value heads");
  check_range("model config: rope_fraction", spec.rope_fraction, 0, 1);
  require(spec.rotated() % 2 == 0, "model config: RoPE would rotate ", spec.rotated(),
          " values of a head of size ", spec.head_size, "; that must be even");
  check_at_least("model config: window", spec.window, 0);
  check_not_negative("model config: scale", spec.scale);
  check_not_negative("model config: softcap", spec.softcap);
  const RopeConfig& rope = spec.rope;
  check_positive("model config: RoPE theta", rope.theta);
  check_positive("model config: RoPE factor", rope.factor);
  check_positive("model config: RoPE low frequency factor", rope.low_frequency_factor);
  check_positive("model config: RoPE high less low frequency factor",
                 rope.high_frequency_factor - rope.low_frequency_factor);
  check_at_least("model config: RoPE original context", rope.original_context, 1);
}

/// A rank's query heads and key heads. With more ranks than key heads, several hold the same one,
/// each with some of its queries.
inline std::pair<Stretch, Stretch> own_heads(const AttentionSpec& spec, Shard shard) {
  if (shard.ranks == 1) {
    return {{0, spec.heads}, {0, spec.key_heads}};
  }
  require(shard.ranks <= spec.heads, "tensor parallel: a model with ", spec.heads,
          " attention heads cannot be split over ", shard.ranks, " ranks");
  const Index group = spec.heads / spec.key_heads;
  if (shard.ranks <= spec.key_heads) {
    const Stretch key_heads = even_piece(spec.key_heads, shard.ranks, shard.rank);
    return {key_heads * group, key_heads};
  }
  Index key_head = 0;
  while (even_piece(shard.ranks, spec.key_heads, key_head).end() <= shard.rank) {
    ++key_head;
  }
  const Stretch holders = even_piece(shard.ranks, spec.key_heads, key_head);
  const Stretch heads = even_piece(group, holders.count, shard.rank - holders.first);
  return {{key_head * group + heads.first, heads.count}, {key_head, 1}};
}

inline Inventory inventory(const AttentionSpec& spec, Index hidden, Shard shard) {
  const auto [heads, key_heads] = own_heads(spec, shard);
  const Index size = spec.head_size;
  const Index all_queries = spec.heads * size;
  const Index all_keys = spec.key_heads * size;
  const Stretch queries = heads * size;
  const Stretch keys = key_heads * size;
  Inventory part{
      .module = "self_attn",
      .sites = {{"q_proj", all_queries, hidden, spec.qkv_bias, Split::outputs, queries, "attn_q",
                 size},
                {"k_proj", all_keys, hidden, spec.qkv_bias, Split::outputs, keys, "attn_k", size},
                {"v_proj", all_keys, hidden, spec.qkv_bias, Split::outputs, keys, "attn_v"},
                {"o_proj", hidden, all_queries, spec.output_bias, Split::inputs, queries,
                 "attn_output"}},
      .state = {{"keys", keys.count}, {"values", keys.count}},
      .window = spec.window,
      .saved = {{"attended", queries.count}, {"log_sums", heads.count}},
      .scratch = 2 * size,
      .rope = spec.rope,
      .rotated = spec.rotated()};
  if (spec.qk_norm) {
    part.norms = {{"q_norm", size}, {"k_norm", size}};
    part.saved.push_back({"raw_queries", queries.count});
    part.saved.push_back({"raw_keys", keys.count});
  }
  (spec.qk_norm ? part.derived : part.saved).push_back({"queries", queries.count});
  return part;
}

}  // namespace detail
}  // namespace cohort
