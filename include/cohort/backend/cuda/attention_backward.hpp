// The gradients of attention over the prefix tree. Queries and keys each sum their own, computing
// the scores again a tile at a time, so nothing is atomic.
#pragma once

#include <utility>

#include "cohort/backend/cuda/attention.hpp"
#include "cohort/core/matrix.hpp"

namespace cohort::detail::gpu {

using AttentionBackward = ops::AttentionBackward<float>;

struct DeltaOfHead {
  AttentionBackward op;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index i) const {
    const Index row = i / op.deltas.columns;
    const Index head = i % op.deltas.columns;
    float sum = 0;
    for (Index d = lane_of(thread); d < op.in.head_size; d += kLanes) {
      sum = multiply_add(op.in.head_of(op.d_out, row, head)[d], op.in.head_of(op.out, row, head)[d],
                         sum);
    }
    sum = lane_sum(thread, sum);
    if (lane_of(thread) == 0) {
      op.deltas(row, head) = sum;
    }
  }
};

/// What the gradients need to know of a thread's four queries.
struct QueryStatistics {
  float log_sums[kPatch];
  float deltas[kPatch];
  int positions[kPatch];  // −1 from row `end` on, which then sees no key
  float scale;

  COHORT_DEVICE QueryStatistics(const AttentionBackward& op, Index head, Index first, Index end)
      : scale(op.in.scale()) {
    COHORT_UNROLL
    for (int i = 0; i < kPatch; ++i) {
      const Index row = least(first + i, end - 1);
      log_sums[i] = op.log_sums.row(row)[head];
      deltas[i] = op.deltas.row(row)[head];
      positions[i] = first + i < end ? static_cast<int>(op.in.position(row)) : -1;
    }
  }

  /// Turns q · k into its probability, and d_out · v into the gradient of q · k. The key is at that
  /// position of the query's sequence.
  COHORT_DEVICE void turn(const AttentionInput& in, int query, Index key, float& dot,
                          float& slope) const {
    const bool seen = in.sees(positions[query], key);
    const float score = in.capped(scale * dot);
    dot = std::exp(seen ? score - log_sums[query] : -INFINITY);
    slope = seen ? dot * (slope - deltas[query]) * scale * in.cap_slope(score) : 0;
  }
};

template <int kHeadTiles>
struct QueryGradientKernel {
  using Shared = TilePair;
  AttentionBackward op;

  Index blocks() const { return HeadTile::blocks(op.in); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const AttentionInput& in = op.in;
    const HeadTile tile(in, thread.block());
    const auto& [span, head, key_head, first_value] = tile;
    if (span.rows == 0) {
      return;
    }
    const View<const Index> slots = in.visible(tile.end_row() - 1);
    const Heads queries = row_heads(in, in.queries, head, span.first_row, tile.end_row());
    const Heads d_out = row_heads(in, op.d_out, head, span.first_row, tile.end_row());
    const QueryStatistics statistics(op, head, span.first_row + patch_row(thread, 0),
                                     tile.end_row());

    HeadPatches<kHeadTiles> d_queries;
    for (Index first = in.before_window(span.first_row); first < slots.size(); first += kTile) {
      const Heads keys = slot_heads(in, in.keys, key_head, slots, first);
      Patch scores = dots(thread, shared, queries, keys);
      Patch slopes = dots(thread, shared, d_out, slot_heads(in, in.values, key_head, slots, first));
      COHORT_UNROLL
      for (int i = 0; i < kPatch; ++i) {
        COHORT_UNROLL
        for (int j = 0; j < kPatch; ++j) {
          statistics.turn(in, i, first + patch_column(thread, j), scores.at[i][j], slopes.at[i][j]);
        }
      }
      mix(thread, shared, slopes, keys.from(first_value), d_queries);
    }
    tile.write(thread, in, d_queries, op.d_queries);
  }
};

/// Walks the rows of a tile's subtree, and writes one query head's share of the gradients: here
/// `d_keys` and `d_values` are as wide as the queries. A prompt's subtree is long, and one block
/// for the whole group would keep the rest of the GPU waiting.
template <int kHeadTiles>
struct KeyGradientKernel {
  using Shared = TilePair;
  AttentionBackward op;

  Index blocks() const { return HeadTile::blocks(op.in); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const AttentionInput& in = op.in;
    const HeadTile tile(in, thread.block());
    const auto& [span, head, key_head, first_value] = tile;
    if (span.rows == 0) {
      return;
    }
    const Heads keys = row_heads(in, in.keys, key_head, span.first_row, tile.end_row());
    const Heads values = row_heads(in, in.values, key_head, span.first_row, tile.end_row());

    HeadPatches<kHeadTiles> d_keys;
    HeadPatches<kHeadTiles> d_values;
    for (Index first = span.first_row; first < span.subtree_end;
         first = next_to_see(span, first + kTile)) {
      const Heads queries = row_heads(in, in.queries, head, first, span.subtree_end);
      const Heads d_out = row_heads(in, op.d_out, head, first, span.subtree_end);
      const QueryStatistics statistics(op, head, first + patch_column(thread, 0), span.subtree_end);
      Patch scores = dots(thread, shared, keys, queries);
      Patch slopes = dots(thread, shared, values, d_out);
      COHORT_UNROLL
      for (int i = 0; i < kPatch; ++i) {
        COHORT_UNROLL
        for (int j = 0; j < kPatch; ++j) {
          statistics.turn(in, j, span.first_position + patch_row(thread, i), scores.at[i][j],
                          slopes.at[i][j]);
        }
      }
      mix(thread, shared, scores, d_out.from(first_value), d_values);
      mix(thread, shared, slopes, queries.from(first_value), d_keys);
    }
    tile.write(thread, in, d_keys, op.d_keys);
    tile.write(thread, in, d_values, op.d_values);
  }

 private:
  // The first row from `row` on that sees the tile. What descends from a row whose window has left
  // the tile behind does not see it either.
  COHORT_DEVICE Index next_to_see(const ops::AttentionSpan& tile, Index row) const {
    while (row < tile.subtree_end && op.in.before_window(row) >= tile.first_position + tile.rows) {
      row = op.in.spans[op.in.row_spans[row]].subtree_end;
    }
    return row;
  }
};

struct SumOfGroup {
  MatrixView<const float> shares;
  MatrixView<float> out;
  Index head_size;
  Index group_size;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    const Index d = column % head_size;
    float sum = 0;
    for (Index member = 0; member < group_size; ++member) {
      sum += shares.row(row)[(column - d) * group_size + member * head_size + d];
    }
    out.row(row)[column] = sum;
  }
};

template <class B>
void run_kernels(B& backend, const AttentionBackward& op) {
  const AttentionInput& in = op.in;
  launch_warps(backend, DeltaOfHead{op}, op.deltas.rows * op.deltas.columns);
  launch_for_heads<QueryGradientKernel>(backend, op);

  Matrix<float> key_shares(backend, in.queries.rows, in.queries.columns);
  Matrix<float> value_shares(backend, in.queries.rows, in.queries.columns);
  AttentionBackward shared_out = op;
  shared_out.d_keys = key_shares.view();
  shared_out.d_values = value_shares.view();
  launch_for_heads<KeyGradientKernel>(backend, shared_out);
  for (const auto& [shares, out] :
       {std::pair{shared_out.d_keys, op.d_keys}, {shared_out.d_values, op.d_values}}) {
    launch_cells(backend, SumOfGroup{shares, out, in.head_size, in.group_size()}, out.rows,
                 out.columns);
  }
}

}  // namespace cohort::detail::gpu
