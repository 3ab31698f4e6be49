// The gradients of attention over the prefix tree. Queries and keys each sum their own, computing
// the scores again a tile at a time, so nothing is atomic.
#pragma once

#include "cohort/backend/cuda/attention.hpp"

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

/// Turns q · k into its probability, and d_out · v into the gradient of q · k.
COHORT_DEVICE void turn_edge(const AttentionBackward& op, bool seen, Index row, Index head,
                             float scale, float& score, float& slope) {
  score = seen ? std::exp(scale * score - op.log_sums(row, head)) : 0;
  slope = seen ? score * (slope - op.deltas(row, head)) * scale : 0;
}

/// A block for each head of each tile of queries.
struct QueryGradientKernel {
  using Shared = TilePair;
  AttentionBackward op;

  Index blocks() const { return tile_count(op.in) * op.in.heads(); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const AttentionInput& in = op.in;
    const ops::AttentionSpan span = span_tile(in, thread.block() / in.heads());
    if (span.rows == 0) {
      return;
    }
    const Index head = thread.block() % in.heads();
    const Index key_head = head / in.group_size();
    const Index end_row = span.first_row + span.rows;
    const View<const Index> slots = in.visible(end_row - 1);
    const Heads queries = row_heads(in, in.queries, head, span.first_row, end_row);
    const Heads d_out = row_heads(in, op.d_out, head, span.first_row, end_row);
    const float scale = in.scale();

    HeadPatches d_queries;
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
          turn_edge(op, seen, span.first_row + query, head, scale, scores.at[i][j],
                    slopes.at[i][j]);
        }
      }
      mix(thread, shared, slopes, keys, d_queries);
    }
    store(thread, d_queries, in.head_of(op.d_queries, span.first_row, head),
          op.d_queries.row_stride, span.rows, in.head_size);
  }
};

/// A block for each key head of each tile of keys. It walks the rows of the tile's subtree.
struct KeyGradientKernel {
  using Shared = TilePair;
  AttentionBackward op;

  Index blocks() const { return tile_count(op.in) * op.in.key_heads(); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const AttentionInput& in = op.in;
    const ops::AttentionSpan span = span_tile(in, thread.block() / in.key_heads());
    if (span.rows == 0) {
      return;
    }
    const Index key_head = thread.block() % in.key_heads();
    const Index group_size = in.group_size();
    const Index end_key = span.first_row + span.rows;
    const Heads keys = row_heads(in, in.keys, key_head, span.first_row, end_key);
    const Heads values = row_heads(in, in.values, key_head, span.first_row, end_key);
    const float scale = in.scale();

    HeadPatches d_keys;
    HeadPatches d_values;
    for (Index first = span.first_row; first < span.subtree_end; first += kTile) {
      for (Index head = key_head * group_size; head < (key_head + 1) * group_size; ++head) {
        const Heads queries = row_heads(in, in.queries, head, first, span.subtree_end);
        const Heads d_out = row_heads(in, op.d_out, head, first, span.subtree_end);
        Patch scores = dots(thread, shared, keys, queries);
        Patch slopes = dots(thread, shared, values, d_out);
        COHORT_UNROLL
        for (int i = 0; i < kPatch; ++i) {
          COHORT_UNROLL
          for (int j = 0; j < kPatch; ++j) {
            const Index row = first + patch_column(thread, j);
            const bool seen =
                span.first_row + patch_row(thread, i) <= row && row < span.subtree_end;
            turn_edge(op, seen, row, head, scale, scores.at[i][j], slopes.at[i][j]);
          }
        }
        mix(thread, shared, scores, d_out, d_values);
        mix(thread, shared, slopes, queries, d_keys);
      }
    }
    store(thread, d_keys, in.head_of(op.d_keys, span.first_row, key_head), op.d_keys.row_stride,
          span.rows, in.head_size);
    store(thread, d_values, in.head_of(op.d_values, span.first_row, key_head),
          op.d_values.row_stride, span.rows, in.head_size);
  }
};

template <class B>
void run_kernels(B& backend, const AttentionBackward& op) {
  if (op.in.head_size > kLargestHead) {
    run_generic(backend, op);
    return;
  }
  launch_warps(backend, DeltaOfHead{op}, op.deltas.rows * op.deltas.columns);
  queue_of(backend).launch(QueryGradientKernel{op});
  queue_of(backend).launch(KeyGradientKernel{op});
}

}  // namespace cohort::detail::gpu
