// The tuned backward of attention, in one pass over tiles of queries.
//
// A task takes one query head through one tree, in order, and sums that head's share of the keys'
// and values' gradients. The shares are then added in order of head, so threads change no sum.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cohort/backend/cpu/attention_tiles.hpp"
#include "cohort/backend/cpu/rows.hpp"

namespace cohort::detail {

/// One query head's shares, [rows, head size].
struct KeyGradients {
  MatrixView<float> keys;
  MatrixView<float> values;
};

/// Adds edgesᵀ · lines to the rows of `to` that the slots name, a run of slots at a time.
inline void add_to_slots(const KernelTable& kernels, MatrixView<const float> edges,
                         MatrixView<const float> lines, View<const Index> slots,
                         MatrixView<float> to) {
  for (Index first = 0, end = 1; first < slots.size(); first = end++) {
    while (end < slots.size() && slots[end] == slots[end - 1] + 1) {
      ++end;
    }
    kernels.multiply({edges.slice_columns(first, end - first).transposed(),
                      {lines.data, lines.row_stride, kLanes},
                      to.slice_rows(slots[first], end - first),
                      true});
  }
}

inline void attend_backward(const KernelTable& kernels, const ops::AttentionBackward<float>& op,
                            Index head, Index first, Index end, const KeyGradients& shares,
                            Scratch& scratch) {
  constexpr Index kTileRows = 36;
  const ops::AttentionInput<float>& in = op.in;
  const float scale = in.scale();
  const Index capacity = most_visible(in, first, end);
  const auto operand = [&](MatrixView<const float> all, KeyOperand::Form form, int slot) {
    const MatrixView<const float> own = head_columns(in, all, head / in.group_size());
    return KeyOperand(kernels, own, form, capacity, scratch, slot);
  };
  KeyOperand keys = operand(in.keys, KeyOperand::Form::turned, 0);
  KeyOperand values = operand(in.values, KeyOperand::Form::turned, 1);
  KeyOperand key_rows = operand(in.keys, KeyOperand::Form::rows, 2);
  for (const MatrixView<float>& share : {shares.keys, shares.values}) {
    std::fill(share.row(first), share.row(end), 0.0F);
  }

  for (Index row = first, rows = 0; row < end; row += rows) {
    rows = std::min(kTileRows, span_end(in, row) - row);
    const KeyRange seen = seen_by(in, row, rows);
    keys.load(seen);
    values.load(seen);
    key_rows.load(seen);
    const MatrixView<float> queries = scratch.matrix(3, rows, in.head_size);
    const MatrixView<float> d_out = scratch.matrix(4, rows, in.head_size);
    for (Index line = 0; line < rows; ++line) {
      std::copy_n(in.head_of(in.queries, row + line, head), in.head_size, queries.row(line));
      std::copy_n(in.head_of(op.d_out, row + line, head), in.head_size, d_out.row(line));
      op.deltas(row + line, head) =
          kernels.dot(d_out.row(line), in.head_of(op.out, row + line, head), in.head_size);
    }

    // An odd number of vectors, since lines a power of two apart would fight over the cache.
    const Index origin = round_down(seen.first, kLanes);
    const Index width = round_up(seen.end, kLanes) - origin;
    const auto probabilities = scratch.matrix(5, rows, width | kLanes).slice_columns(0, width);
    const auto d_dots = scratch.matrix(6, rows, width | kLanes).slice_columns(0, width);
    keys.score(queries, probabilities, origin);
    values.score(d_out, d_dots, origin);
    for (Index line = 0; line < rows; ++line) {
      kernels.attention_edges(
          probabilities.row(line), d_dots.row(line), width,
          {scale, in.softcap, op.log_sums(row + line, head), op.deltas(row + line, head)});
      const KeyRange own = seen_by(in, row + line);
      for (float* edges : {probabilities.row(line), d_dots.row(line)}) {
        std::fill_n(edges, own.first - origin, 0.0F);
        std::fill_n(edges + (own.end - origin), seen.end - own.end, 0.0F);
      }
    }
    const auto seen_part = [&](MatrixView<const float> edges) {
      return edges.slice_columns(seen.first - origin, seen.size());
    };
    key_rows.weigh(seen_part(d_dots), head_columns(in, op.d_queries, head).slice_rows(row, rows),
                   seen.first);
    add_to_slots(kernels, seen_part(d_dots), queries, seen.from(seen.first), shares.keys);
    add_to_slots(kernels, seen_part(probabilities), d_out, seen.from(seen.first), shares.values);
  }
}

inline void run_tuned(Tuned tuned, const ops::AttentionBackward<float>& op) {
  const ops::AttentionInput<float>& in = op.in;
  const Index rows = in.queries.rows;
  const Index heads = in.heads();
  const Index size = in.head_size;
  const Allocation memory = tuned.workers.allocate(2 * heads * rows * size * sizeof(float));
  const auto shares_of = [&](Index head) {
    float* const start = static_cast<float*>(memory.data()) + 2 * head * rows * size;
    return KeyGradients{{start, rows, size, size}, {start + rows * size, rows, size, size}};
  };
  std::vector<Index> roots;
  for (Index row = 0; row < rows; row = in.spans[in.row_spans[row]].subtree_end) {
    roots.push_back(row);
  }
  roots.push_back(rows);
  tuned.workers.run((std::ssize(roots) - 1) * heads, [&](Index task, Scratch& scratch) {
    const Index head = task % heads;
    attend_backward(tuned.kernels, op, head, roots[task / heads], roots[task / heads + 1],
                    shares_of(head), scratch);
  });

  const Index group = in.group_size();
  const Index key_heads = in.key_heads();
  for_each_row(tuned, rows, in.queries.columns, [&](Index row) {
    for (Index key_head = 0; key_head < key_heads; ++key_head) {
      for (const auto& [member, to] :
           {std::pair{&KeyGradients::keys, op.d_keys}, {&KeyGradients::values, op.d_values}}) {
        float* const sum = in.head_of(to, row, key_head);
        std::copy_n((shares_of(key_head * group).*member).row(row), size, sum);
        for (Index head = key_head * group + 1; head < (key_head + 1) * group; ++head) {
          tuned.kernels.add_row((shares_of(head).*member).row(row), size, sum);
        }
      }
    }
  });
}

}  // namespace cohort::detail
