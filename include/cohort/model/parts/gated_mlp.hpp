// The gated MLP (Shazeer, 2020), as a part of a layer. nn/gated_mlp.hpp computes it.
#pragma once

#include "cohort/model/inventory.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort {

struct GatedMlpSpec {
  Index intermediate = 0;
  bool bias = false;
  ops::Activation activation = ops::Activation::silu;
};

namespace detail {

inline void check_part(const GatedMlpSpec& spec) {
  check_range("model config: intermediate", spec.intermediate, 1, 1 << 20);
}

inline Inventory inventory(const GatedMlpSpec& spec, Index hidden, Shard shard) {
  const Index all = spec.intermediate;
  require(shard.ranks == 1 || shard.ranks <= all, "tensor parallel: a model with ", all,
          " MLP columns cannot be split over ", shard.ranks, " ranks");
  constexpr Index kAligned = 16;  // kernels like whole vectors
  const Index unit = all % kAligned == 0 && all >= kAligned * shard.ranks ? kAligned : 1;
  const Stretch own = even_piece(all / unit, shard.ranks, shard.rank) * unit;
  return {.module = "mlp",
          .sites = {{"gate_proj", all, hidden, spec.bias, Split::outputs, own, "ffn_gate"},
                    {"up_proj", all, hidden, spec.bias, Split::outputs, own, "ffn_up"},
                    {"down_proj", hidden, all, spec.bias, Split::inputs, own, "ffn_down"}},
          .saved = {{"gate", own.count}, {"up", own.count}},
          .scratch = 2 * own.count};
}

}  // namespace detail
}  // namespace cohort
