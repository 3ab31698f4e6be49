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

  COHORT_DEVICE QueryStatistics(const AttentionBackward& op, Index head, Index first, Index end) {
    COHORT_UNROLL
    for (int i = 0; i < kPatch; ++i) {
      log_sums[i] = op.log_sums.row(least(first + i, end - 1))[head];
      deltas[i] = op.deltas.row(least(first + i, end - 1))[head];
    }
  }

  /// Turns q · k into its probability, and d_out · v into the gradient of q · k.
  COHORT_DEVICE void turn(int query, bool seen, float scale, float& score, float& slope) const {
    score = std::exp(seen ? scale * score - log_sums[query] : -INFINITY);
    slope = seen ? score * (slope - deltas[query]) * scale : 0;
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
    const auto& [span, head, key_head] = tile;
    if (span.rows == 0) {
      return;
    }
    const View<const Index> slots = in.visible(tile.end_row() - 1);
    const Heads queries = row_heads(in, in.queries, head, span.first_row, tile.end_row());
    const Heads d_out = row_heads(in, op.d_out, head, span.first_row, tile.end_row());
    const QueryStatistics statistics(op, head, span.first_row + patch_row(thread, 0),
                                     tile.end_row());
    const float scale = in.scale();

    HeadPatches<kHeadTiles> d_queries;
    for (Index first = 0; first < slots.size(); first += kTile) {
      const Heads keys = slot_heads(in, in.keys, key_head, slots, first);
      Patch scores = dots(thread, shared, queries, keys);
      Patch slopes = dots(thread, shared, d_out, slot_heads(in, in.values, key_head, slots, first));
      COHORT_UNROLL
      for (int i = 0; i < kPatch; ++i) {
        COHORT_UNROLL
        for (int j = 0; j < kPatch; ++j) {
          const int query = patch_row(thread, i);
          const bool seen =
              query < span.rows && first + patch_column(thread, j) <= span.first_position + query;
          statistics.turn(i, seen, scale, scores.at[i][j], slopes.at[i][j]);
        }
      }
      mix(thread, shared, slopes, keys, d_queries);
    }
    store(thread, d_queries, in.head_of(op.d_queries, span.first_row, head),
          op.d_queries.row_stride, span.rows, in.head_size);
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
    const auto& [span, head, key_head] = tile;
    if (span.rows == 0) {
      return;
    }
    const Heads keys = row_heads(in, in.keys, key_head, span.first_row, tile.end_row());
    const Heads values = row_heads(in, in.values, key_head, span.first_row, tile.end_row());
    const float scale = in.scale();

    HeadPatches<kHeadTiles> d_keys;
    HeadPatches<kHeadTiles> d_values;
    for (Index first = span.first_row; first < span.subtree_end; first += kTile) {
      const Heads queries = row_heads(in, in.queries, head, first, span.subtree_end);
      const Heads d_out = row_heads(in, op.d_out, head, first, span.subtree_end);
      const QueryStatistics statistics(op, head, first + patch_column(thread, 0), span.subtree_end);
      Patch scores = dots(thread, shared, keys, queries);
      Patch slopes = dots(thread, shared, values, d_out);
      COHORT_UNROLL
      for (int i = 0; i < kPatch; ++i) {
        COHORT_UNROLL
        for (int j = 0; j < kPatch; ++j) {
          const Index row = first + patch_column(thread, j);
          const bool seen = span.first_row + patch_row(thread, i) <= row && row < span.subtree_end;
          statistics.turn(j, seen, scale, scores.at[i][j], slopes.at[i][j]);
        }
      }
      mix(thread, shared, scores, d_out, d_values);
      mix(thread, shared, slopes, queries, d_keys);
    }
    store(thread, d_keys, in.head_of(op.d_keys, span.first_row, head), op.d_keys.row_stride,
          span.rows, in.head_size);
    store(thread, d_values, in.head_of(op.d_values, span.first_row, head), op.d_values.row_stride,
          span.rows, in.head_size);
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
  if (in.head_size > kLargestHead) {
    run_generic(backend, op);
    return;
  }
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
