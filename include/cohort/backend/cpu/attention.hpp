// Tuned attention, as small matrix products over tiles of queries.
//
// A tile holds a few consecutive rows of a span, with a line for each query head that shares one
// key head. The weights of the keys that a row does not see are zero, which leaves its chain as it
// would be alone. Keys keep their positions in vectors and chains, so a window only leaves some
// out.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "cohort/backend/cpu/attention_by_keys.hpp"

namespace cohort::detail {

/// Tiles of one key head, which keep the keys that they have copied for the next.
template <class K>
class AttentionTiles {
 public:
  static constexpr Index kLines = 24;

  /// No row has more than `capacity` keys.
  AttentionTiles(const KernelTable& kernels, const ops::Attention<float, K>& op, Index key_head,
                 Index capacity, Scratch& scratch)
      : kernels_(kernels),
        op_(op),
        in_(op.in),
        group_(in_.group_size()),
        first_head_(key_head * group_),
        scratch_(scratch),
        keys_(kernels, head_columns(in_, in_.keys, key_head), KeyForm::turned, capacity, scratch,
              0),
        values_(kernels, head_columns(in_, in_.values, key_head), KeyForm::rows, capacity, scratch,
                1) {}

  void run(Share rows) {
    const KeyRange keys = seen_by(in_, rows.first, rows.size());
    const Index origin = round_down(keys.first, kLanes);
    const Index width = round_up(keys.end, kLanes) - origin;
    const auto lines =
        scratch_.matrix(2, rows.size() * group_, in_.head_size);  // queries, then outputs
    const auto weights = scratch_.matrix(3, lines.rows, width | kLanes).slice_columns(0, width);
    float* const sums = scratch_.matrix(4, 1, lines.rows).data;

    for_each_line(rows, [&](Index line, Index row, Index head) {
      std::copy_n(in_.head_of(in_.queries, row, head), in_.head_size, lines.row(line));
    });
    keys_.load(keys);
    keys_.score(lines, weights, origin);
    for_each_line(rows, [&](Index line, Index row, Index head) {
      sums[line] =
          exponentiate(kernels_, op_, row, head, weights.row(line), origin, origin + width);
    });
    values_.load(keys);
    values_.weigh(weights.slice_columns(keys.first - origin, keys.size()), lines, keys.first);
    for_each_line(rows, [&](Index line, Index row, Index head) {
      const KeyRange seen = seen_by(in_, row);
      const float* const sum = lines.row(line);
      if (seen.size() < keys.size() && !std::isfinite(kernels_.dot(sum, sum, in_.head_size))) {
        // 0 · ∞ is NaN, so the cause may be the overflow of a token that the row does not see.
        values_.weigh(weights.slice_columns(seen.first - origin, seen.size()).slice_rows(line, 1),
                      lines.slice_rows(line, 1), seen.first);
      }
      kernels_.scale_row(sum, in_.head_size, 1 / sums[line], in_.head_of(op_.out, row, head));
    });
  }

 private:
  // Calls `f(line, row, head)`.
  template <class F>
  void for_each_line(Share rows, const F& f) const {
    for (Index line = 0, row = rows.first; row < rows.end; ++row) {
      for (Index head = first_head_; head < first_head_ + group_; ++head) {
        f(line++, row, head);
      }
    }
  }

  const KernelTable& kernels_;
  const ops::Attention<float, K>& op_;
  const ops::AttentionInput<float, K>& in_;
  Index group_;
  Index first_head_;
  Scratch& scratch_;
  KeyOperand<K> keys_;
  KeyOperand<K> values_;
};

template <class K>
void run_tuned(Tuned tuned, const ops::Attention<float, K>& op) {
  const ops::AttentionInput<float, K>& in = op.in;
  const Index key_heads = in.key_heads();
  const Index threads = tuned.workers.threads();
  const Index tile_rows = divide_up(AttentionTiles<K>::kLines, in.group_size());
  const bool too_few = divide_up(in.queries.rows, tile_rows) * key_heads < threads;
  std::vector<Index> by_keys;
  std::vector<Share> tiles;
  for (const ops::AttentionSpan& span : in.spans) {
    const bool decodes = (span.rows == 1 || too_few) && in.head_size % kLanes == 0;
    const Index end = span.first_row + span.rows;
    for (Index row = span.first_row; row < end; row += decodes ? 1 : tile_rows) {
      decodes ? by_keys.push_back(row) : tiles.push_back({row, std::min(row + tile_rows, end)});
    }
  }

  // So many weights at a time bound the scratch memory.
  constexpr Index kMostWeights = Index{1} << 20;
  const Index capacity = most_visible(in);
  const Index longest = in.window > 0 ? std::min(capacity, in.window) : capacity;
  const Index at_once = std::max<Index>(kMostWeights / ((longest + kChain) * in.heads()), 1);
  for (Index first = 0; first < std::ssize(by_keys); first += at_once) {
    const Index count = std::min(at_once, std::ssize(by_keys) - first);
    AttentionByKeys<K>(tuned, op, std::span(by_keys).subspan(first, count)).run();
  }

  const Index count = std::ssize(tiles);
  const Index parts = std::min(count, std::max(count * tile_rows / 128, 2 * threads));
  tuned.workers.run(parts * key_heads, [&](Index task, Scratch& scratch) {
    const Share own(count, parts, task / key_heads);
    AttentionTiles<K> head(tuned.kernels, op, task % key_heads, capacity, scratch);
    for (Index tile = own.first; tile < own.end; ++tile) {
      head.run(tiles[tile]);
    }
  });
}

}  // namespace cohort::detail
