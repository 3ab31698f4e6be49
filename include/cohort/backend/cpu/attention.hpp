// Tuned attention, as small matrix products over tiles of queries.
//
// A tile's rows see different numbers of keys. The weights of the keys that a row does not see are
// zero, which leaves its chain as it would be alone.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "cohort/backend/cpu/attention_tiles.hpp"

namespace cohort::detail {

inline void run_tuned(Tuned tuned, const ops::Attention<float>& op) {
  const ops::AttentionInput<float>& in = op.in;
  const float scale = in.scale();
  const Index tasks = QueryTask::count(in, tuned.workers.threads());
  tuned.workers.run(tasks, [&](Index number, Scratch& scratch) {
    const QueryTask task(tuned, in, tasks, number);
    KeyOperand keys = task.operand(in.keys, KeyOperand::Form::turned, scratch, 0);
    KeyOperand values = task.operand(in.values, KeyOperand::Form::rows, scratch, 1);
    task.for_each_tile([&](const QueryTile& tile, View<const Index> slots) {
      keys.load(slots);
      values.load(slots);
      const MatrixView<float> lines = tile.gather(in.queries, scratch, 2);
      const auto weights = scratch.matrix(3, lines.rows, round_up(slots.size(), kLanes));
      const MatrixView<float> sums = scratch.matrix(4, 1, lines.rows);
      keys.multiply(lines, weights);
      for (Index line = 0; line < lines.rows; ++line) {
        // Whole vectors are faster than a ragged end, and −∞ adds nothing to any sum.
        const Index seen = in.visible(tile.row(line)).size();
        float* row = weights.row(line);
        std::fill(row + seen, row + weights.columns, -INFINITY);
        const auto softmax = tuned.kernels.softmax_sums(row, weights.columns, scale, row);
        sums(0, line) = softmax.sum;
        op.log_sums(tile.row(line), tile.head(line)) =
            multiply_add(softmax.max, scale, std::log(softmax.sum));
      }
      values.multiply(weights.slice_columns(0, slots.size()), lines);
      for (Index line = 0; line < lines.rows; ++line) {
        if (!std::isfinite(tuned.kernels.dot(lines.row(line), lines.row(line), lines.columns))) {
          // 0 · ∞ is NaN, so a later token's overflow may be the cause. Leave those tokens out.
          const Index seen = in.visible(tile.row(line)).size();
          values.multiply(weights.slice_rows(line, 1).slice_columns(0, seen),
                          lines.slice_rows(line, 1));
        }
        const float inverse = 1 / sums(0, line);
        std::transform(lines.row(line), lines.row(line) + lines.columns, tile.line_of(op.out, line),
                       [inverse](float value) { return value * inverse; });
      }
    });
  });
}

/// For a tile of queries and some keys: the probabilities, and the gradients of q · k.
struct AttentionEdges {
  MatrixView<float> queries;
  MatrixView<float> d_out;
  MatrixView<float> probabilities;
  MatrixView<float> d_dots;

  /// The first row of the tile sees `first_seen` of the `count` keys, and each next row one more.
  AttentionEdges(Tuned tuned, const ops::AttentionBackward<float>& op, const QueryTile& tile,
                 const KeyOperand& keys, const KeyOperand& values, Index count, Index first_seen,
                 Scratch& scratch)
      : queries(tile.gather(op.in.queries, scratch, 2)),
        d_out(tile.gather(op.d_out, scratch, 3)),
        probabilities(scratch.matrix(4, tile.lines(), round_up(count, kLanes))),
        d_dots(scratch.matrix(5, tile.lines(), round_up(count, kLanes))) {
    keys.multiply(queries, probabilities);
    values.multiply(d_out, d_dots);
    for (Index line = 0; line < queries.rows; ++line) {
      const Index row = tile.row(line);
      const Index head = tile.head(line);
      tuned.kernels.attention_edges(probabilities.row(line), d_dots.row(line), d_dots.columns,
                                    op.in.scale(), op.log_sums(row, head), op.deltas(row, head));
      const Index seen = std::min(count, first_seen + row - tile.first_row);
      std::fill_n(probabilities.row(line) + seen, count - seen, 0.0F);
      std::fill_n(d_dots.row(line) + seen, count - seen, 0.0F);
    }
    probabilities.columns = count;
    d_dots.columns = count;
  }
};

inline void query_gradients(Tuned tuned, const ops::AttentionBackward<float>& op) {
  const ops::AttentionInput<float>& in = op.in;
  const Index tasks = QueryTask::count(in, tuned.workers.threads());
  tuned.workers.run(tasks, [&](Index number, Scratch& scratch) {
    const QueryTask task(tuned, in, tasks, number);
    KeyOperand keys = task.operand(in.keys, KeyOperand::Form::turned, scratch, 0);
    KeyOperand values = task.operand(in.values, KeyOperand::Form::turned, scratch, 1);
    KeyOperand key_rows = task.operand(in.keys, KeyOperand::Form::rows, scratch, 6);
    task.for_each_tile([&](const QueryTile& tile, View<const Index> slots) {
      keys.load(slots);
      values.load(slots);
      key_rows.load(slots);
      for (Index line = 0; line < tile.lines(); ++line) {
        op.deltas(tile.row(line), tile.head(line)) = tuned.kernels.dot(
            tile.line_of(op.d_out, line), tile.line_of(op.out, line), in.head_size);
      }
      const AttentionEdges edges(tuned, op, tile, keys, values, slots.size(),
                                 slots.size() - tile.rows + 1, scratch);
      const MatrixView<float> result = scratch.matrix(7, tile.lines(), in.head_size);
      key_rows.multiply(edges.d_dots, result);
      for (Index line = 0; line < result.rows; ++line) {
        std::copy_n(result.row(line), in.head_size, tile.line_of(op.d_queries, line));
      }
    });
  });
}

inline void key_gradients(Tuned tuned, const ops::AttentionBackward<float>& op) {
  constexpr Index kBlockKeys = 48;
  const ops::AttentionInput<float>& in = op.in;
  std::vector<Index> first_keys;
  for (const ops::AttentionSpan& span : in.spans) {
    for (Index offset = 0; offset < span.rows; offset += kBlockKeys) {
      first_keys.push_back(span.first_row + offset);
    }
  }
  tuned.workers.run(std::ssize(first_keys) * in.key_heads(), [&](Index task, Scratch& scratch) {
    const Index key_head = task % in.key_heads();
    const Index first = first_keys[task / in.key_heads()];
    const ops::AttentionSpan& span = in.spans[in.row_spans[first]];
    const Index count = std::min(kBlockKeys, span.first_row + span.rows - first);
    const View<const Index> slots =
        in.slots.slice(span.first_slot + in.visible(first).size() - 1, count);
    const auto head_of = [&](auto matrix) {
      return matrix.slice_columns(key_head * in.head_size, in.head_size);
    };
    KeyOperand keys(tuned.kernels, head_of(in.keys), KeyOperand::Form::turned, count, scratch, 0);
    KeyOperand values(tuned.kernels, head_of(in.values), KeyOperand::Form::turned, count, scratch,
                      1);
    keys.load(slots);
    values.load(slots);
    const Index stride = 2 * QueryTile::most_rows(in);
    for (Index row = first; row < span.subtree_end; row += stride) {
      const QueryTile tile{in, key_head, row, std::min(stride, span.subtree_end - row)};
      const AttentionEdges edges(tuned, op, tile, keys, values, count, row - first + 1, scratch);
      tuned.kernels.multiply({edges.d_dots.transposed(),
                              {edges.queries.data, edges.queries.row_stride, kLanes},
                              head_of(op.d_keys).slice_rows(first, count),
                              row > first});
      tuned.kernels.multiply({edges.probabilities.transposed(),
                              {edges.d_out.data, edges.d_out.row_stride, kLanes},
                              head_of(op.d_values).slice_rows(first, count),
                              row > first});
    }
  });
}

inline void run_tuned(Tuned tuned, const ops::AttentionBackward<float>& op) {
  query_gradients(tuned, op);
  key_gradients(tuned, op);
}

}  // namespace cohort::detail
