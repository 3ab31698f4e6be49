// The gated delta net (Yang et al., 2024), as a part of a layer. nn/delta_net.hpp computes it.
#pragma once

#include <cmath>
#include <span>

#include "cohort/model/inventory.hpp"
#include "cohort/ops/convolve.hpp"
#include "cohort/ops/delta_sweep.hpp"

namespace cohort {

struct DeltaNetSpec {
  Index heads = 0;
  Index key_heads = 0;
  Index key_size = 0;
  Index value_size = 0;
  Index taps = 4;  ///< of the convolution of the queries, keys and values
};

namespace detail {

inline void check_part(const DeltaNetSpec& spec) {
  check_range("model config: a delta net's heads", spec.heads, 1, 1 << 12);
  check_range("model config: a delta net's key_heads", spec.key_heads, 1, 1 << 12);
  require(spec.heads % spec.key_heads == 0, "model config: a delta net's ", spec.heads,
          " heads are not a multiple of its ", spec.key_heads, " key heads");
  check_range("model config: a delta net's key_size", spec.key_size, 1, ops::kLargestDeltaHead);
  check_range("model config: a delta net's value_size", spec.value_size, 1, ops::kLargestDeltaHead);
  check_range("model config: a convolution's taps", spec.taps, 1, ops::kMostTaps);
}

inline Inventory inventory(const DeltaNetSpec& spec, const Placement& at) {
  require(at.shard.ranks == 1 || at.shard.ranks <= spec.key_heads,
          "tensor parallel: a delta net with ", spec.key_heads, " key heads cannot be split over ",
          at.shard.ranks, " ranks");
  const Stretch key_heads = even_piece(spec.key_heads, at.shard.ranks, at.shard.rank);
  const Stretch heads = key_heads * (spec.heads / std::max<Index>(spec.key_heads, 1));
  const Stretch keys = key_heads * spec.key_size;
  const Stretch values = heads * spec.value_size;
  const Index all_keys = spec.key_heads * spec.key_size;
  const Index all_values = spec.heads * spec.value_size;
  const auto input = [&](std::string_view role, Index all, Stretch own, std::string_view gguf) {
    return Site{role, all, at.hidden, false, Split::outputs, own, gguf};
  };

  // x / √(Σx² + 1e-6) is an RMS norm with other constants. Queries are also divided by √size.
  const auto size = static_cast<double>(spec.key_size);
  const auto unit = [&](std::string_view name, double factor) {
    return NormSite{name, spec.key_size, Owner::nobody, {}, factor, false, 1e-6 / size};
  };
  Inventory part{
      .module = "linear_attn",
      .sites = {input("queries", all_keys, keys, ""),
                input("keys", all_keys, keys, ""),
                input("values", all_values, values, ""),
                input("in_proj_z", all_values, values, "attn_gate"),
                input("in_proj_b", spec.heads, heads, "ssm_beta"),
                input("in_proj_a", spec.heads, heads, "ssm_alpha"),
                {"out_proj", at.hidden, all_values, false, Split::inputs, values, "ssm_out"}},
      .norms = {unit("queries", 1 / size),
                unit("keys", 1 / std::sqrt(size)),
                {.name = "norm", .width = spec.value_size, .takes_offset = false}},
      .tensors = {{"A_log", "A_log", {spec.heads}, heads},
                  {"dt_bias", "dt_bias", {spec.heads}, heads}},
      .carried = {{"matrix", ops::delta_state_size(heads.count, spec.key_size, spec.value_size)}},
      .saved = {{"raw_queries", keys.count},
                {"raw_keys", keys.count},
                {"raw_values", values.count},
                {"z", values.count},
                {"b", heads.count},
                {"a", heads.count},
                {"misses", values.count},
                {"read", values.count}},
      .derived = {{"queries", keys.count}, {"keys", keys.count}},
      .scratch = 2 * values.count + 2 * keys.count + heads.count * (3 * spec.key_size + 7)};
  join(std::span(part.sites).first(3), "in_proj_qkv", "attn_qkv");
  for (const Site& site : std::span(part.sites).first(3)) {
    part.tensors.push_back({site.role, "conv1d.weight", {site.outputs, 1, spec.taps}, site.own});
    part.carried.push_back({site.role, (spec.taps - 1) * site.own.count});
  }
  for (Site& site : part.sites) {
    site.job = Job::attention;
    site.exact = site.role == "in_proj_a" || site.role == "in_proj_b";
  }
  return part;
}

}  // namespace detail
}  // namespace cohort
