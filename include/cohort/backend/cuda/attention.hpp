// Attention over the prefix tree, for prefill and training. As in FlashAttention (Dao et al.,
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
  span.rows = least(span.rows - skipped, kTile);
  return span;
}

/// One head of the rows from `first` on, as far as `end`.
COHORT_DEVICE Heads row_heads(const AttentionInput& in, MatrixView<const float> matrix, Index head,
                              Index first, Index end) {
  return {in.head_of(matrix, first, head), static_cast<int>(matrix.row_stride), nullptr,
          static_cast<int>(least(end - first, kTile)), static_cast<int>(in.head_size)};
}

/// One head of the keys or values in `slots`, from position `first` on.
COHORT_DEVICE Heads slot_heads(const AttentionInput& in, MatrixView<const float> matrix, Index head,
                               View<const Index> slots, Index first, Index most = kTile) {
  return {in.head_of(matrix, 0, head), static_cast<int>(matrix.row_stride), slots.data() + first,
          static_cast<int>(least(slots.size() - first, most)), static_cast<int>(in.head_size)};
}

/// The most values of a head whose sums fit in a block's registers. A wider head is cut into
/// slices, and the block of each slice computes the scores again.
inline constexpr int kSlice = 2 * kTile;

/// A block's share of the work: one slice of one query head of one tile of rows.
struct HeadTile {
  ops::AttentionSpan span;
  Index head;
  Index key_head;
  int first_value;

  COHORT_HOST_DEVICE static Index slices(const AttentionInput& in) {
    return divide_up(in.head_size, kSlice);
  }

  static Index blocks(const AttentionInput& in) { return tile_count(in) * in.heads() * slices(in); }

  COHORT_DEVICE HeadTile(const AttentionInput& in, Index block)
      : span(span_tile(in, block / slices(in) / in.heads())),
        head(block / slices(in) % in.heads()),
        key_head(head / in.group_size()),
        first_value(static_cast<int>(block % slices(in)) * kSlice) {}

  COHORT_DEVICE Index end_row() const { return span.first_row + span.rows; }

  /// Writes its part of a matrix that is as wide as the queries.
  template <class Thread, int kHeadTiles>
  COHORT_DEVICE void write(Thread thread, const AttentionInput& in,
                           const HeadPatches<kHeadTiles>& sums, MatrixView<float> to) const {
    store(thread, sums, in.head_of(to, span.first_row, head) + first_value, to.row_stride,
          span.rows, in.head_size - first_value);
  }
};

template <int kHeadTiles>
struct PrefillKernel {
  using Shared = TilePair;
  ops::Attention<float> op;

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
    const float scale = in.scale();

    HeadPatches<kHeadTiles> result;
    float max[kPatch] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    float sum[kPatch] = {};  // over this thread's columns
    // Every row sees one of the first 64 keys, so its `max` is finite from then on.
    for (Index first = in.before_window(span.first_row); first < slots.size(); first += kTile) {
      Patch scores = dots(thread, shared, queries, slot_heads(in, in.keys, key_head, slots, first));
      COHORT_UNROLL
      for (int i = 0; i < kPatch; ++i) {
        const Index position = span.first_position + patch_row(thread, i);
        float highest = max[i];
        COHORT_UNROLL
        for (int j = 0; j < kPatch; ++j) {
          const bool seen = in.sees(position, first + patch_column(thread, j));
          scores.at[i][j] = seen ? in.capped(scale * scores.at[i][j]) : -INFINITY;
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
      const Heads values = slot_heads(in, in.values, key_head, slots, first);
      mix(thread, shared, scores, values.from(first_value), result);
    }

    COHORT_UNROLL
    for (int i = 0; i < kPatch; ++i) {
      const float total = lane_sum<kGrid>(thread, sum[i]);
      scale_row(result, i, 1 / total);
      if (first_value + patch_column(thread, 0) == 0 && patch_row(thread, i) < span.rows) {
        op.log_sums(span.first_row + patch_row(thread, i), head) = max[i] + std::log(total);
      }
    }
    tile.write(thread, in, result, op.out);
  }
};

/// Narrow heads get a kernel that needs fewer registers.
template <template <int> class Kernel, class B, class Op>
void launch_for_heads(B& backend, const Op& op) {
  if (op.in.head_size <= kTile) {
    queue_of(backend).launch(Kernel<1>{op});
  } else {
    queue_of(backend).launch(Kernel<2>{op});
  }
}

}  // namespace cohort::detail::gpu
