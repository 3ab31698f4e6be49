// LFM2's gated short convolution, as a part of a layer. nn/short_convolution.hpp computes it.
#pragma once

#include <span>

#include "cohort/model/inventory.hpp"
#include "cohort/ops/convolve.hpp"

namespace cohort {

struct ShortConvolutionSpec {
  Index taps = 3;
  bool bias = false;
};

namespace detail {

inline void check_part(const ShortConvolutionSpec& spec) {
  check_range("model config: a convolution's taps", spec.taps, 1, ops::kMostTaps);
}

inline Inventory inventory(const ShortConvolutionSpec& spec, const Placement& at) {
  const Index all = at.hidden;
  const Stretch own = own_columns(all, at.shard);
  Inventory part{
      .module = "conv",
      .sites = {{"input_gate", all, all, spec.bias, Split::outputs, own},
                {"output_gate", all, all, spec.bias, Split::outputs, own},
                {"input", all, all, spec.bias, Split::outputs, own},
                {"out_proj", all, all, spec.bias, Split::inputs, own, "shortconv.out_proj"}},
      .tensors = {{"taps", "conv.weight", {all, 1, spec.taps}, own}},
      .carried = {{"taps", (spec.taps - 1) * own.count}},
      .saved = {{"input_gate", own.count}, {"output_gate", own.count}, {"input", own.count}},
      .derived = {{"convolved", own.count}},
      .scratch = 3 * own.count};
  join(std::span(part.sites).first(3), "in_proj", "shortconv.in_proj");
  for (Site& site : part.sites) {
    site.job = Job::attention;
  }
  if (spec.bias) {
    part.tensors.push_back({"bias", "conv.bias", {all}, own});
  }
  return part;
}

}  // namespace detail
}  // namespace cohort
