// The gradients of attention over the prefix tree, on tensor cores. Queries and keys each sum their
// own, computing the scores again a tile at a time, so nothing is atomic.
#pragma once

#include "cohort/backend/cuda/attention_meeting.hpp"
#include "cohort/ops/rows.hpp"

namespace cohort::detail::gpu {

/// The op, with its queries and `d_out` in the type of its keys.
template <class K>
struct AttentionGradients {
  ops::AttentionBackward<float, K> op;
  MatrixView<const K> queries;
  MatrixView<const K> d_out;
};

template <class K>
struct DeltaOfHead {
  AttentionGradients<K> given;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index i) const {
    const ops::AttentionBackward<float, K>& op = given.op;
    const Index row = i / op.deltas.columns;
    const Index head = i % op.deltas.columns;
    float sum = 0;
    for (Index d = lane_of(thread); d < op.in.head_size; d += kLanes) {
      sum = multiply_add<float>(op.in.head_of(given.d_out, row, head)[d],
                                op.in.head_of(op.out, row, head)[d], sum);
    }
    sum = lane_sum(thread, sum);
    if (lane_of(thread) == 0) {
      op.deltas(row, head) = sum;
    }
  }
};

/// Writes a warp's rows of a tile into a matrix that is as wide as the queries.
template <class Thread, int kWidth>
COHORT_DEVICE void write_tile(Thread thread, const SpanTile<kWidth>& tile, int size,
                              const Patch (&sums)[kWidth / kPatch], MatrixView<float> to) {
  COHORT_UNROLL
  for (int half = 0; half < 2; ++half) {
    if (const int row = warp_of(thread) * kPatch + patch_row(thread, 2 * half); row < tile.rows) {
      write_slice(thread, sums, half,
                  to.row(tile.span.first_row + tile.first + row) + tile.head * size, tile.slice,
                  size);
    }
  }
}

template <class K, int kWidth>
struct QueryGradientKernel {
  static constexpr int kThreads = kAttentionThreads;
  using Shared = Meeting<K, kWidth>;
  AttentionGradients<K> given;

  Index blocks() const { return SpanTile<kWidth>::blocks(given.op.in, 1); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const ops::AttentionInput<float, K>& in = given.op.in;
    const SpanTile<kWidth> tile(in, 1, static_cast<int>(thread.block()));
    if (tile.rows == 0) {
      return;
    }
    const int size = static_cast<int>(in.head_size);
    const int top = static_cast<int>(tile.span.first_row) + tile.first;
    const int position = static_cast<int>(tile.span.first_position) + tile.first;
    const int start = window_start(position, static_cast<int>(in.window));
    const int end = position + tile.rows;
    const auto own_heads = [&](MatrixView<const K> matrix) {
      return RowHeads<K>{matrix, tile.head * size, top + tile.rows};
    };
    const auto met_heads = [&](MatrixView<const K> matrix) {
      return SlotHeads<K>{matrix, tile.head / static_cast<int>(in.group_size()) * size,
                          in.slots.data() + tile.span.first_slot, start, end};
    };
    const RowHeads<K> own[] = {own_heads(given.queries), own_heads(given.d_out)};
    const SlotHeads<K> met[] = {met_heads(in.keys), met_heads(in.values)};

    shared.note(thread, given.op, tile.head, top, top + tile.rows);
    Patch d_queries[kWidth / kPatch] = {};
    for (int first = start; first < end; first += Shared::kMet) {
      Patch scores[Shared::kPatches] = {};
      Patch slopes[Shared::kPatches] = {};
      shared.score(thread, tile, size, own, top, first > start, met, first, scores, slopes);
      if (warp_of(thread) * kPatch < tile.rows) {
        shared.template turn<false>(thread, in, first, scores, slopes);
        add_mix(thread, slopes, shared.met[0], end - first, d_queries);
      }
      thread.sync();
    }
    write_tile(thread, tile, size, d_queries, given.op.d_queries);
  }
};

/// Walks the rows of a tile's subtree, and writes one query head's share of the gradients: here
/// `d_keys` and `d_values` are as wide as the queries. A prompt's subtree is long, and one block
/// for the whole group would keep the rest of the GPU waiting.
template <class K, int kWidth>
struct KeyGradientKernel {
  static constexpr int kThreads = kAttentionThreads;
  using Shared = Meeting<K, kWidth>;
  AttentionGradients<K> given;

  Index blocks() const { return SpanTile<kWidth>::blocks(given.op.in, 1); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const ops::AttentionInput<float, K>& in = given.op.in;
    const SpanTile<kWidth> tile(in, 1, static_cast<int>(thread.block()));
    if (tile.rows == 0) {
      return;
    }
    const int size = static_cast<int>(in.head_size);
    const int top = static_cast<int>(tile.span.first_row) + tile.first;
    const int position = static_cast<int>(tile.span.first_position) + tile.first;
    const int end = static_cast<int>(tile.span.subtree_end);
    const auto heads = [&](MatrixView<const K> matrix, int head, int end_row) {
      return RowHeads<K>{matrix, head * size, end_row};
    };
    const int key_head = tile.head / static_cast<int>(in.group_size());
    const RowHeads<K> own[] = {heads(in.keys, key_head, top + tile.rows),
                               heads(in.values, key_head, top + tile.rows)};
    const RowHeads<K> met[] = {heads(given.queries, tile.head, end),
                               heads(given.d_out, tile.head, end)};

    Patch d_keys[kWidth / kPatch] = {};
    Patch d_values[kWidth / kPatch] = {};
    for (int first = top; first < end;
         first = next_to_see(position + tile.rows, first + Shared::kMet, end)) {
      Patch scores[Shared::kPatches] = {};
      Patch slopes[Shared::kPatches] = {};
      shared.note(thread, given.op, tile.head, first, least(first + Shared::kMet, end));
      shared.score(thread, tile, size, own, top, first > top, met, first, scores, slopes);
      if (warp_of(thread) * kPatch < tile.rows) {
        shared.template turn<true>(thread, in, position, scores, slopes);
        add_mix(thread, scores, shared.met[1], end - first, d_values);
        add_mix(thread, slopes, shared.met[0], end - first, d_keys);
      }
      thread.sync();
    }
    write_tile(thread, tile, size, d_keys, given.op.d_keys);
    write_tile(thread, tile, size, d_values, given.op.d_values);
  }

 private:
  // The first row from `row` on that sees a key before `end_key`. What descends from a row whose
  // window has left those behind does not see them either.
  COHORT_DEVICE int next_to_see(int end_key, int row, int end) const {
    const ops::AttentionInput<float, K>& in = given.op.in;
    while (in.window > 0 && row < end && in.before_window(row) >= end_key) {
      row = static_cast<int>(in.spans[in.row_spans[row]].subtree_end);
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

template <class B, class K>
void launch_gradients(B& backend, AttentionGradients<K> given) {
  const ops::AttentionBackward<float, K> op = given.op;
  launch_warps(backend, DeltaOfHead<K>{given}, op.deltas.rows * op.deltas.columns);
  launch_for_heads<QueryGradientKernel, K>(backend, op.in.head_size, given);

  Matrix<float> key_shares(backend, op.in.queries.rows, op.in.queries.columns);
  Matrix<float> value_shares(backend, op.in.queries.rows, op.in.queries.columns);
  given.op.d_keys = key_shares.view();
  given.op.d_values = value_shares.view();
  launch_for_heads<KeyGradientKernel, K>(backend, op.in.head_size, given);
  const auto sum_groups = [&](MatrixView<const float> shares, MatrixView<float> out) {
    launch_cells(backend, SumOfGroup{shares, out, op.in.head_size, op.in.group_size()}, out.rows,
                 out.columns);
  };
  sum_groups(key_shares.view(), op.d_keys);
  sum_groups(value_shares.view(), op.d_values);
}

template <class B>
void run_kernels(B& backend, const ops::AttentionBackward<float>& op) {
  launch_gradients<B, float>(backend, {op, op.in.queries, op.d_out});
}

template <class B>
void run_kernels(B& backend, const ops::AttentionBackward<float, bf16>& op) {
  const Matrix<bf16> queries = rounded_rows<bf16>(backend, op.in.queries);
  const Matrix<bf16> d_out = rounded_rows<bf16>(backend, op.d_out);
  launch_gradients<B, bf16>(backend, {op, queries.view(), d_out.view()});
}

}  // namespace cohort::detail::gpu
