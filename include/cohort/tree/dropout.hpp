// Gives each row of a prefix tree the random stream of its dropout masks.
#pragma once

#include <vector>

#include "cohort/lora/dropout.hpp"
#include "cohort/tree/prefix_tree.hpp"

namespace cohort::detail {

/// Points the tree's adapters at the result, which is empty without dropout.
template <Backend B, class T>
Buffer<RandomStream> plan_dropout(B& backend, const LoraDropout& dropout, PrefixTree<T>& tree) {
  dropout.check();
  if (dropout.rate == 0) {
    return {};
  }
  const RowPlan<T>& rows = tree.rows;
  for (const AdapterRows<T>& range : rows.adapters) {
    for (const LoraPlace& place : layout_of(*range.adapter).places) {
      require(place.offset < 0 || !place.site.parameter,
              "LoRA: as in PEFT, dropout cannot be used on experts or routers, such as ",
              place.site.name, "; set it to 0");
    }
  }
  std::vector<RandomStream> streams;  // the decoder's rows, then the head's
  for (Index row = 0; row < rows.rows(); ++row) {
    const RandomStream before =
        rows.positions[row] == 0 ? RandomStream(dropout.seed) : streams[rows.slot_before(row)];
    streams.push_back(before.fork(~std::uint64_t(rows.tokens[row])));  // a site's label is small
  }
  for (const Index source : tree.head.sources) {
    streams.push_back(streams[source]);
  }
  Buffer<RandomStream> uploaded = upload(backend, streams);
  const auto point = [&](std::vector<AdapterRows<T>>& ranges, Index first) {
    for (AdapterRows<T>& range : ranges) {
      range.dropout = dropout.rate;
      range.streams = view(uploaded).slice(first + range.first, range.rows);
    }
  };
  point(tree.rows.adapters, 0);
  point(tree.head.adapters, rows.rows());
  return uploaded;
}

}  // namespace cohort::detail
