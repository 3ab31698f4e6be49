// Causal grouped-query attention with RoPE, as a part of a layer. nn/attention.hpp computes it.
#pragma once

#include <span>
#include <string_view>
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
  bool qk_norm = false;           ///< normalise each head of the queries and the keys
  double rope_fraction = 1;       ///< RoPE rotates this much of each head; at 0, none
  Index window = 0;               ///< how many keys a query sees, its own included; 0 for all
  double scale = 0;               ///< multiplies q · k; 0 for 1 / √head_size
  double softcap = 0;             ///< a score s becomes softcap · tanh(s / softcap); 0 for none
  bool heads_together = false;    ///< `qk_norm` takes all the heads as one vector
  bool value_norm = false;        ///< normalise each head of the values, with no weights
  bool values_from_keys = false;  ///< there is no `v_proj`, and `k_proj` gives the values too
  Index keys_from = -1;           ///< an earlier layer, whose keys and values this one reads
  std::string_view joined{};      ///< a literal: the one module with the queries, keys and values
  bool output_gate = false;  ///< `q_proj` has a second half for each head, which gates its output
  bool sinks = false;        ///< each head has one more score, whose value is zero

  /// Literals: transformers' names for the last module, and for the tensors of `qk_norm`.
  std::string_view output = "o_proj";
  std::string_view query_norm = "q_norm.weight";
  std::string_view key_norm = "k_norm.weight";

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
  check_range("model config: window", spec.window, 0, 1 << 30);
  check_not_negative("model config: scale", spec.scale);
  check_not_negative("model config: softcap", spec.softcap);
  check_rope(spec.rope, spec.rotated());
  require(spec.rope.query_growth == 0 || spec.rope_fraction == 1,
          "model config: query_growth needs RoPE on the whole head");
  require(!spec.values_from_keys || !spec.heads_together,
          "model config: values_from_keys does not go with heads_together");
  require(!spec.output_gate || !spec.heads_together,
          "model config: output_gate does not go with heads_together");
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

inline Inventory inventory(const AttentionSpec& spec, const Placement& at) {
  const auto [heads, key_heads] = own_heads(spec, at.shard);
  const Index size = spec.head_size;
  const Index all_queries = spec.heads * size;
  const Index all_keys = spec.key_heads * size;
  const Stretch queries = heads * size;
  const Stretch keys = key_heads * size;
  Inventory part{.module = "self_attn",
                 .sites = {},
                 .window = spec.window,
                 .state_from = spec.keys_from,
                 .saved = {{"attended", queries.count}, {"log_sums", heads.count}},
                 .scratch = 2 * size,
                 .rope = spec.rope,
                 .rotated = spec.rotated()};
  const auto add_site = [&](std::string_view role, Index all, Stretch own, std::string_view gguf,
                            Index rotated_head) {
    part.sites.push_back(
        {role, all, at.hidden, spec.qkv_bias, Split::outputs, own, gguf, rotated_head});
  };
  // A norm over all heads needs them all on every rank.
  const bool together = spec.qk_norm && spec.heads_together;
  const auto add_norm = [&](std::string_view name, std::string_view stored, Values raw) {
    if (spec.qk_norm) {
      part.norms.push_back({name, together ? raw.width : size, Owner::part, stored});
      part.saved.push_back(raw);
    }
  };

  const Stretch raw_queries = together ? Stretch{0, all_queries} : queries;
  const Index halves = spec.output_gate ? 2 : 1;
  add_site("q_proj", all_queries * halves, raw_queries * halves, "attn_q", size);
  add_norm("q_norm", spec.query_norm, {"raw_queries", raw_queries.count});
  if (spec.output_gate) {
    part.saved.push_back({"gate", queries.count});
    part.scratch += 3 * queries.count;
  }
  if (spec.sinks) {
    part.tensors.push_back({"sinks", "sinks", {spec.heads}, heads});
  }
  (spec.qk_norm ? part.derived : part.saved).push_back({"queries", queries.count});
  if (spec.keys_from < 0) {
    part.state = {{"keys", keys.count}, {"values", keys.count}};
    add_site("k_proj", all_keys, together ? Stretch{0, all_keys} : keys, "attn_k", size);
    add_norm("k_norm", spec.key_norm, {"raw_keys", part.sites.back().own.count});
    if (!spec.values_from_keys) {
      add_site("v_proj", all_keys, keys, "attn_v", 0);
    }
    if (spec.value_norm) {
      part.norms.push_back({"v_norm", size, Owner::nobody});
      part.saved.push_back({"raw_values", keys.count});
    }
  } else {
    part.scratch += 2 * keys.count;  // their gradients
  }
  if (!spec.joined.empty()) {
    join(part.sites, spec.joined, "attn_qkv");
  }
  part.sites.push_back(
      {"o_proj", at.hidden, all_queries, spec.output_bias, Split::inputs, queries, "attn_output"});
  part.sites.back().name = spec.output;
  return part;
}

}  // namespace detail
}  // namespace cohort
