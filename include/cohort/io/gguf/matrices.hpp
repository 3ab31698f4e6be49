// How llama.cpp cuts a model's linear layers into matrices, and orders their rows and columns.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/model/listing.hpp"

namespace cohort::detail {

/// The places 0 to `count`, where each run of outer × inner blocks from `first` on is transposed.
inline std::vector<Index> regrouped(Index count, Index first = 0, Index outer = 1, Index inner = 1,
                                    Index block = 1) {
  std::vector<Index> order(count);
  for (Index i = 0; i < count; ++i) {
    const Index within = i < first ? 0 : (i - first) / block % (outer * inner);
    order[i] = i + (within % outer * inner + within / outer - within) * block;
  }
  return order;
}

/// llama.cpp orders a delta net's heads by their place among those that share keys. These are the
/// places of `count` values of its heads, which may start with the queries and keys.
inline std::vector<Index> delta_order(const DeltaNetSpec& net, Index count, bool with_keys) {
  const Index first = with_keys ? 2 * net.key_heads * net.key_size : 0;
  return regrouped(count, first, net.key_heads, net.heads / net.key_heads,
                   (count - first) / net.heads);
}

/// A negative layer stands for the model itself.
inline std::string gguf_name(Index layer, std::string_view own) {
  return concat(layer < 0 ? "" : concat("blk.", layer, '.'), own);
}

inline std::vector<Index> stack_shape(Index experts, const std::vector<Index>& rows,
                                      const std::vector<Index>& columns) {
  return experts > 0 ? std::vector<Index>{experts, std::ssize(rows), std::ssize(columns)}
                     : std::vector<Index>{std::ssize(rows), std::ssize(columns)};
}

/// One of llama.cpp's matrices, as outputs and inputs of a site.
struct GgufMatrix {
  std::string_view name;
  std::vector<Index> outputs;
  std::vector<Index> inputs;
};

/// What llama.cpp's converter makes of a site. It parts most experts' gates from their ups.
inline std::vector<GgufMatrix> gguf_matrices(const ModelConfig& model, const Site& site) {
  const bool whole = site.piece.count > 0 && model.gguf.joined;
  if (whole && !site.opens_module()) {
    return {};
  }
  GgufMatrix own{whole ? site.whole_gguf : site.gguf, regrouped(site.outputs),
                 regrouped(site.inputs)};
  require(!own.name.empty(), "llama.cpp cannot adapt ", site.name,
          "; leave it out of the targets, or merge the adapter into a .gguf file");
  const auto part = [](const std::vector<Index>& all, Stretch some) {
    return std::vector(all.begin() + some.first, all.begin() + some.end());
  };
  if (own.name == "ffn_gate_exps") {
    const Index half = site.outputs / 2;
    const auto both = site.interleaved ? regrouped(site.outputs, 0, half, 2) : own.outputs;
    return {{"ffn_gate_exps", part(both, {0, half}), own.inputs},
            {"ffn_up_exps", part(both, {half, half}), own.inputs}};
  }
  if (site.job == Job::attention) {
    if (const auto* net = std::get_if<DeltaNetSpec>(&model.layers[site.layer].mixer)) {
      std::vector<Index>& heads = site.split == Split::inputs ? own.inputs : own.outputs;
      heads = delta_order(*net, std::ssize(heads), whole);
    }
  }
  own.outputs = whole ? own.outputs : part(own.outputs, site.part().rows);
  if (model.gguf.interleaved && site.rotated_head > 0) {
    const Index first = own.outputs[0];
    own.outputs = regrouped(std::ssize(own.outputs), 0, 2, site.rotated_head / 2);
    std::ranges::for_each(own.outputs, [first](Index& output) { output += first; });
  }
  return {own};
}

}  // namespace cohort::detail
