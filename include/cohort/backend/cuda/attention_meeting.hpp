// What the two kernels of attention's backward share: a tile of queries meets a tile of keys, and
// gives their probabilities and the gradients of their scores.
#pragma once

#include "cohort/backend/cuda/attention_tiles.hpp"

namespace cohort::detail::gpu {

/// One head of a matrix's rows before `end`, and null for the others.
template <class K>
struct RowHeads {
  MatrixView<const K> matrix;
  int column;
  int end;

  COHORT_DEVICE const K* operator()(int row) const {
    return row < end ? matrix.row(row) + column : nullptr;
  }
};

/// A block's own tile of queries or keys, and the tile of the others that it is meeting. Beside the
/// queries are their `d_out`, and beside the keys their values.
template <class K, int kWidth>
struct Meeting {
  static constexpr int kMet = 32;
  static constexpr int kPatches = kMet / kPatch;

  struct alignas(16) Query {
    float log_sum;
    float delta;
    int first_key;
    int position;  // −1 for no query, which then sees no key
  };

  Panel<kTile, kWidth, kTermsOf<K>> own[2];
  Panel<kMet, kWidth, kTermsOf<K>> met[2];
  Query queries[kTile];

  /// Notes the queries of the rows from `first` on, as far as `end`.
  template <class Thread>
  COHORT_DEVICE void note(Thread thread, const ops::AttentionBackward<float, K>& op, int head,
                          int first, int end) {
    if (const int row = first + thread.id(); thread.id() < kTile) {
      Query query{0, 0, 0, -1};
      if (row < end) {
        const auto position = static_cast<int>(op.in.position(row));
        query = {op.log_sums.row(row)[head], op.deltas.row(row)[head],
                 window_start(position, static_cast<int>(op.in.window)), position};
      }
      queries[thread.id()] = query;
    }
  }

  /// q · k and d_out · v, between the own rows from `first_own` on and the others from `first_met`
  /// on. The tile's own slice comes last, and stays. The block must be done with the last meeting.
  template <class Thread, class Met>
  COHORT_DEVICE void score(Thread thread, const SpanTile<kWidth>& tile, int size,
                           const RowHeads<K> (&own_heads)[2], int first_own, bool has_own,
                           const Met (&met_heads)[2], int first_met, Patch (&scores)[kPatches],
                           Patch (&slopes)[kPatches]) {
    const int row = warp_of(thread) * kPatch;
    for (int turn = 1; turn <= tile.slices; ++turn) {
      const int slice = (tile.slice + turn) % tile.slices;
      if (turn > 1) {
        thread.sync();
      }
      if (!has_own || tile.slices > 1) {
        own[0].stage(thread, own_heads[0], first_own, slice, size);
        own[1].stage(thread, own_heads[1], first_own, slice, size);
      }
      met[0].stage(thread, met_heads[0], first_met, slice, size);
      met[1].stage(thread, met_heads[1], first_met, slice, size);
      await_panels(thread);
      if (row < tile.rows) {
        add_dots(thread, own[0], row, met[0], size - slice * kWidth, scores);
        add_dots(thread, own[1], row, met[1], size - slice * kWidth, slopes);
      }
    }
  }

  /// Turns q · k into its probability, and d_out · v into the gradient of q · k. The keys start at
  /// the position `first_key`.
  template <bool kOwnsKeys, class Thread>
  COHORT_DEVICE void turn(Thread thread, const ops::AttentionInput<float, K>& in, int first_key,
                          Patch (&scores)[kPatches], Patch (&slopes)[kPatches]) const {
    const auto each = [&](const auto& f) {
      COHORT_UNROLL
      for (int n = 0; n < 8 * kPatches; ++n) {
        const int row = warp_of(thread) * kPatch + patch_row(thread, n % 8);
        const int column = n / 8 * kPatch + patch_column(thread, n % 8);
        f(queries[kOwnsKeys ? column : row], first_key + (kOwnsKeys ? row : column),
          scores[n / 8].at[n % 8], slopes[n / 8].at[n % 8]);
      }
    };
    const float scale = in.scale();
    scale_scores(in, scores);
    each([&](const Query& query, int, float, float& slope) {
      slope = (slope - query.delta) * scale;
    });
    if (in.softcap > 0) {
      each([&](const Query&, int, float score, float& slope) {
        slope *= cap_slope(score, in.softcap);
      });
    }
    each([&](const Query& query, int key, float& score, float& slope) {
      const bool seen = (key >= query.first_key) & (key <= query.position);
      const float probability = exp_of_difference(score, query.log_sum);
      slope = seen ? probability * slope : 0;
      score = seen ? probability : 0;
    });
  }
};

}  // namespace cohort::detail::gpu
