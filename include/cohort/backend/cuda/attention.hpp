// Attention on tensor cores, one kernel for decoding, prefill and training. As in FlashAttention
// (Dao et al., 2022), keys come a tile at a time, with a running softmax.
//
// Tiles of keys start at multiples of 64 in the sequence, and one that a row does not see changes
// none of its bits. So a row's result is the same whichever rows share its block.
#pragma once

#include "cohort/backend/cuda/attention_tiles.hpp"

namespace cohort::detail::gpu {

/// A tile has the query heads that share a key head, so that the cache is read once for them all.
template <class K, int kWidth>
struct AttentionKernel {
  static constexpr int kThreads = kAttentionThreads;
  static constexpr int kBlocks = 3;  // decoding waits for memory
  static constexpr int kKeyPatches = kTile / kPatch;

  struct Shared {
    Panel<kTile, kWidth, kTermsOf<K>> queries;
    Panel<kTile, kWidth, kTermsOf<K>> keys;
    Panel<kTile, kWidth, kTermsOf<K>> values;
  };

  ops::Attention<float, K> op;

  Index blocks() const { return SpanTile<kWidth>::blocks(op.in, op.in.group_size()); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const ops::AttentionInput<float, K>& in = op.in;
    const int group = static_cast<int>(in.queries.columns) / static_cast<int>(in.keys.columns);
    const int size = static_cast<int>(in.head_size);
    const SpanTile<kWidth> tile(in, group, static_cast<int>(thread.block()));
    if (tile.rows == 0) {
      return;
    }
    const auto token = [&](int row) {
      return static_cast<int>(tile.span.first_row) + (tile.first + row) / group;
    };
    const auto head = [&](int row) { return tile.head * group + (tile.first + row) % group; };
    const auto position = [&](int row) {
      return static_cast<int>(tile.span.first_position) + (tile.first + row) / group;
    };
    const auto queries = [&](int row) {
      return row < tile.rows ? in.head_of(in.queries, token(row), head(row)) : nullptr;
    };
    const auto heads_of = [&](MatrixView<const K> matrix) {
      return SlotHeads<K>{matrix, tile.head * size, in.slots.data() + tile.span.first_slot,
                          window_start(position(0), static_cast<int>(in.window)),
                          position(tile.rows - 1) + 1};
    };
    const SlotHeads<K> keys = heads_of(in.keys);
    const SlotHeads<K> values = heads_of(in.values);

    // In decoding only the first 16 rows are real, and each warp has a scheduler of its own.
    const int row = (warp_of(thread) + static_cast<int>(thread.block())) % 4 * kPatch;
    const bool has_rows = row < tile.rows;
    Softmax softmax{{position(row + patch_row(thread, 0)), position(row + patch_row(thread, 2))}};
    Patch sums[kWidth / kPatch] = {};

    int first = keys.first / kTile * kTile;
    shared.queries.fill(thread, queries, 0, 0, size);
    shared.keys.stage(thread, keys, first, 0, size);
    for (; first < keys.end; first += kTile) {
      await_panels(thread);
      shared.values.stage(thread, values, first, tile.slice, size);
      Patch scores[kKeyPatches] = {};
      for (int slice = 0; slice < tile.slices; ++slice) {
        if (has_rows) {
          add_dots(thread, shared.queries, row, shared.keys, size - slice * kWidth, scores);
        }
        await_panels(thread);
        const int next = (slice + 1) % tile.slices;
        if (next > 0 || first + kTile < keys.end) {
          if (tile.slices > 1) {
            shared.queries.fill(thread, queries, 0, next, size);
          }
          shared.keys.stage(thread, keys, next > 0 ? first : first + kTile, next, size);
        }
        if (next > 0) {
          await_panels(thread);
        }
      }
      if (has_rows) {
        weigh(thread, first, scores, softmax, sums);
        add_mix(thread, scores, shared.values, keys.end - first, sums);
      }
    }

    COHORT_UNROLL
    for (int half = 0; half < 2 && has_rows; ++half) {
      const float total = lane_sum<4>(thread, softmax.sums[half]);
      scale_row(sums, half, 1 / total);
      if (const int own = row + patch_row(thread, 2 * half); own < tile.rows) {
        write_slice(thread, sums, half, in.head_of(op.out, token(own), head(own)), tile.slice,
                    size);
        if (tile.slice == 0 && lane_of(thread) % 4 == 0) {
          op.log_sums(token(own), head(own)) = softmax.maxima[half] + std::log(total);
        }
      }
    }
  }

 private:
  // Of a lane's two rows. The sums are over its own columns.
  struct Softmax {
    int positions[2];
    float maxima[2] = {-INFINITY, -INFINITY};
    float sums[2] = {};
  };

  COHORT_DEVICE static void scale_row(Patch (&sums)[kWidth / kPatch], int half, float factor) {
    COHORT_UNROLL
    for (int n = 0; n < 8 * kWidth / kPatch; ++n) {
      if (half_of(n) == half) {
        sums[n / 8].at[n % 8] *= factor;
      }
    }
  }

  // Turns the dot products with the keys from `first` on into weights, and shrinks the sums so far.
  template <class Thread>
  COHORT_DEVICE void weigh(Thread thread, int first, Patch (&scores)[kKeyPatches], Softmax& softmax,
                           Patch (&sums)[kWidth / kPatch]) const {
    scale_scores(op.in, scores);
    COHORT_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int last = softmax.positions[half];
      const int start = window_start(last, static_cast<int>(op.in.window));
      float highest = softmax.maxima[half];
      COHORT_UNROLL
      for (int n = 0; n < 8 * kKeyPatches; ++n) {
        if (float& score = scores[n / 8].at[n % 8]; half_of(n) == half) {
          const int key = first + n / 8 * kPatch + patch_column(thread, n % 8);
          score = key >= start && key <= last ? score : -INFINITY;
          highest = std::fmax(highest, score);
        }
      }
      highest = lane_max<4>(thread, highest);
      const float base = highest == -INFINITY ? 0 : highest;  // its window has yet to start
      const float shrink = exp_of_difference(softmax.maxima[half], base);
      float sum = 0;
      COHORT_UNROLL
      for (int n = 0; n < 8 * kKeyPatches; ++n) {
        if (float& score = scores[n / 8].at[n % 8]; half_of(n) == half) {
          score = exp_of_difference(score, base);
          sum = rounded_sum(sum, score);
        }
      }
      softmax.maxima[half] = highest;
      softmax.sums[half] = multiply_add(softmax.sums[half], shrink, sum);
      scale_row(sums, half, shrink);
    }
  }
};

template <class B, class K>
requires std::is_same_v<K, float> || std::is_same_v<K, bf16>
void run_kernels(B& backend, const ops::Attention<float, K>& op) {
  launch_for_heads<AttentionKernel, K>(backend, op.in.head_size, op);
}

}  // namespace cohort::detail::gpu
