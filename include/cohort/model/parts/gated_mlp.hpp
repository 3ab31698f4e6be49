// The gated MLP (Shazeer, 2020), as a part of a layer. nn/gated_mlp.hpp computes it.
#pragma once

#include <span>
#include <string_view>

#include "cohort/model/inventory.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort {

struct GatedMlpSpec {
  Index intermediate = 0;
  bool bias = false;
  ops::Activation activation = ops::Activation::silu;

  /// Literals: transformers' names for the MLP, for its last module, and for the one module that
  /// has the gate and up, if they are joined.
  std::string_view module = "mlp";
  std::string_view down = "down_proj";
  std::string_view joined{};
  std::string_view gate = "gate_proj";  ///< these two, if they are not joined
  std::string_view up = "up_proj";
};

namespace detail {

inline void check_part(const GatedMlpSpec& spec) {
  check_range("model config: intermediate", spec.intermediate, 1, 1 << 20);
}

inline Inventory inventory(const GatedMlpSpec& spec, const Placement& at) {
  const Index all = spec.intermediate;
  const Stretch own = own_columns(all, at.shard);
  Inventory part{
      .module = spec.module,
      .sites = {{"gate_proj", all, at.hidden, spec.bias, Split::outputs, own, "ffn_gate"},
                {"up_proj", all, at.hidden, spec.bias, Split::outputs, own, "ffn_up"},
                {"down_proj", at.hidden, all, spec.bias, Split::inputs, own, "ffn_down"}},
      .saved = {{"gate", own.count}, {"up", own.count}},
      .scratch = 2 * own.count};
  part.sites[0].name = spec.gate;
  part.sites[1].name = spec.up;
  part.sites[2].name = spec.down;
  if (!spec.joined.empty()) {
    join(std::span(part.sites).first(2), spec.joined, "ffn_up");
  }
  return part;
}

}  // namespace detail
}  // namespace cohort
