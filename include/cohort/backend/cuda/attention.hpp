// Attention over the prefix tree, for prefill and for decoding. As in FlashAttention (Dao et al.,
// 2022) keys come a tile at a time, with a running softmax, and no matrix of scores is stored.
#pragma once

#include "cohort/backend/cuda/tile.hpp"
#include "cohort/ops/attention.hpp"

namespace cohort::detail::gpu {

using AttentionInput = ops::AttentionInput<float>;

/// Span s has the tiles from first_row / 64 + s on, which leaves room for all its rows. So the host
/// can count tiles without reading the spans, and no tile crosses a branch.
inline Index tile_count(const AttentionInput& in) {
  return in.queries.rows / kTile + in.spans.size();
}

/// The part of a span that is a tile. Spare tiles have no rows.
COHORT_DEVICE ops::AttentionSpan span_tile(const AttentionInput& in, Index tile) {
  Index low = 0;
  for (Index high = in.spans.size() - 1; low < high;) {
    const Index middle = (low + high + 1) / 2;
    if (in.spans[middle].first_row / kTile + middle <= tile) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  ops::AttentionSpan span = in.spans[low];
  const Index skipped = least((tile - span.first_row / kTile - low) * kTile, span.rows);
  span.first_row += skipped;
  span.first_position += skipped;
  span.rows = least(kTile, span.rows - skipped);
  return span;
}

/// One head of the rows from `first` on, as far as `end`.
COHORT_DEVICE Heads row_heads(const AttentionInput& in, MatrixView<const float> matrix, Index head,
                              Index first, Index end) {
  return {in.head_of(matrix, first, head), matrix.row_stride, nullptr,
          static_cast<int>(least(kTile, end - first)), static_cast<int>(in.head_size)};
}

/// One head of the keys or values in `slots`, from position `first` on.
COHORT_DEVICE Heads slot_heads(const AttentionInput& in, MatrixView<const float> matrix, Index head,
                               View<const Index> slots, Index first) {
  return {in.head_of(matrix, 0, head), matrix.row_stride, slots.data() + first,
          static_cast<int>(least(kTile, slots.size() - first)), static_cast<int>(in.head_size)};
}

/// A block for each head of each tile of queries.
struct PrefillKernel {
  using Shared = TilePair;
  ops::Attention<float> op;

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
    const float scale = in.scale();

    HeadPatches result;
    float max[kPatch] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    float sum[kPatch] = {};  // over this thread's columns
    for (Index first = 0; first < slots.size(); first += kTile) {
      Patch scores = dots(thread, shared, queries, slot_heads(in, in.keys, key_head, slots, first));
      COHORT_UNROLL
      for (int i = 0; i < kPatch; ++i) {
        const Index last_seen = span.first_position + patch_row(thread, i) - first;
        float highest = max[i];
        COHORT_UNROLL
        for (int j = 0; j < kPatch; ++j) {
          const bool seen = patch_column(thread, j) <= last_seen;
          scores.at[i][j] = seen ? scale * scores.at[i][j] : -INFINITY;
          highest = std::fmax(highest, scores.at[i][j]);
        }
        highest = lane_max<kGrid>(thread, highest);
        const float shrink = std::exp(max[i] - highest);
        max[i] = highest;
        sum[i] *= shrink;
        scale_row(result, i, shrink);
        COHORT_UNROLL
        for (int j = 0; j < kPatch; ++j) {
          scores.at[i][j] = std::exp(scores.at[i][j] - highest);
          sum[i] += scores.at[i][j];
        }
      }
      mix(thread, shared, scores, slot_heads(in, in.values, key_head, slots, first), result);
    }

    COHORT_UNROLL
    for (int i = 0; i < kPatch; ++i) {
      const float total = lane_sum<kGrid>(thread, sum[i]);
      scale_row(result, i, 1 / total);
      if (patch_column(thread, 0) == 0 && patch_row(thread, i) < span.rows) {
        op.log_sums(span.first_row + patch_row(thread, i), head) = max[i] + std::log(total);
      }
    }
    store(thread, result, in.head_of(op.out, span.first_row, head), op.out.row_stride, span.rows,
          in.head_size);
  }
};

/// A block for each key head of each row, and a warp for each of up to 8 query heads that share it.
/// So the cache is read once for a whole group.
struct DecodeKernel {
  struct Shared {
    float heads[kTile][kLargestHead + 1];  // keys, then values
    float queries[kWarps][kLargestHead];
    float weights[kWarps][kTile];
  };

  ops::Attention<float> op;

  COHORT_HOST_DEVICE Index blocks_per_group() const {
    return divide_up(op.in.group_size(), kWarps);
  }

  Index blocks() const { return op.in.queries.rows * op.in.key_heads() * blocks_per_group(); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const AttentionInput& in = op.in;
    const int lane = lane_of(thread);
    const int warp = warp_of(thread);
    const Index group = thread.block() / blocks_per_group();
    const Index row = group / in.key_heads();
    const Index key_head = group % in.key_heads();
    const Index member = thread.block() % blocks_per_group() * kWarps + warp;
    const Index head = key_head * in.group_size() + member;
    // A spare warp only helps to load.
    const int size = member < in.group_size() ? static_cast<int>(in.head_size) : 0;
    const View<const Index> slots = in.visible(row);
    const float scale = in.scale();
    for (int d = lane; d < size; d += kLanes) {
      shared.queries[warp][d] = in.head_of(in.queries, row, head)[d];
    }

    float result[kLargestHead / kLanes] = {};
    float max = -INFINITY;
    float sum = 0;  // over this lane's keys
    for (Index first = 0; first < slots.size(); first += kTile) {
      const Heads keys = slot_heads(in, in.keys, key_head, slots, first);
      load(thread, shared, keys);
      float low = 0;
      float high = 0;
      COHORT_UNROLL_8
      for (int d = 0; d < size; ++d) {
        low = multiply_add(shared.queries[warp][d], shared.heads[lane][d], low);
        high = multiply_add(shared.queries[warp][d], shared.heads[kLanes + lane][d], high);
      }
      low = lane < keys.count ? scale * low : -INFINITY;
      high = kLanes + lane < keys.count ? scale * high : -INFINITY;
      const float highest = lane_max(thread, std::fmax(max, std::fmax(low, high)));
      const float shrink = std::exp(max - highest);
      max = highest;
      low = std::exp(low - max);
      high = std::exp(high - max);
      sum = multiply_add(sum, shrink, low + high);
      shared.weights[warp][lane] = low;
      shared.weights[warp][kLanes + lane] = high;

      load(thread, shared, slot_heads(in, in.values, key_head, slots, first));
      COHORT_UNROLL
      for (int i = 0; i < kLargestHead / kLanes; ++i) {
        if (const int d = i * kLanes + lane; d < size) {
          result[i] *= shrink;
          COHORT_UNROLL_8
          for (int key = 0; key < keys.count; ++key) {
            result[i] = multiply_add(shared.weights[warp][key], shared.heads[key][d], result[i]);
          }
        }
      }
    }

    sum = lane_sum(thread, sum);
    COHORT_UNROLL
    for (int i = 0; i < kLargestHead / kLanes; ++i) {
      if (const int d = i * kLanes + lane; d < size) {
        in.head_of(op.out, row, head)[d] = result[i] / sum;
      }
    }
    if (lane == 0 && size > 0) {
      op.log_sums(row, head) = max + std::log(sum);
    }
  }

 private:
  template <class Thread>
  COHORT_DEVICE static void load(Thread thread, Shared& shared, const Heads& heads) {
    thread.sync();
    for (int d = lane_of(thread); d < heads.size; d += kLanes) {
      COHORT_UNROLL
      for (int round = 0; round < kTile / kWarps; ++round) {
        const int i = round * kWarps + warp_of(thread);
        shared.heads[i][d] = heads(i, d);
      }
    }
    thread.sync();
  }
};

template <class B>
void run_kernels(B& backend, const ops::Attention<float>& op) {
  if (op.in.head_size > kLargestHead) {
    run_generic(backend, op);
  } else if (op.in.queries.rows < 8 * op.in.spans.size()) {  // tiles would be nearly empty
    DecodeKernel kernel{op};
    // The slots grow at each step. The kernel needs no count, and without one its launch repeats.
    kernel.op.in.slots = op.in.slots.slice(0, 0);
    queue_of(backend).launch(kernel);
  } else {
    queue_of(backend).launch(PrefillKernel{op});
  }
}

}  // namespace cohort::detail::gpu
