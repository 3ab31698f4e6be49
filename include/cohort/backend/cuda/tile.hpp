// The two products that attention is made of, on tiles of 64 × 64 in shared memory.
//
// A block's threads form a 16 × 16 grid, and each holds a 4 × 4 patch of a result in registers. The
// threads of one row of the grid are half a warp.
#pragma once

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/core/number.hpp"

namespace cohort::detail::gpu {

inline constexpr int kTile = 64;
inline constexpr int kPatch = 4;
inline constexpr int kGrid = kTile / kPatch;

/// Both are indexed by the summed axis first. The spare column spreads a column over the banks.
struct TilePair {
  Quad left[kTile][kGrid + 1];
  Quad right[kTile][kGrid + 1];
};

struct Patch {
  float at[kPatch][kPatch] = {};
};

/// A thread's share of kHeadTiles · 64 values of each of 64 heads.
template <int kHeadTiles>
struct HeadPatches {
  Patch tiles[kHeadTiles] = {};
};

template <class Thread>
COHORT_DEVICE int patch_row(Thread thread, int i) {
  return thread.id() / kGrid * kPatch + i;
}

template <class Thread>
COHORT_DEVICE int patch_column(Thread thread, int j) {
  return thread.id() % kGrid * kPatch + j;
}

/// One head of up to 64 rows of a matrix: those that `slots` lists, or else the first ones. It
/// reads as zeros beyond them.
struct Heads {
  const float* data;
  int stride;
  const Index* slots;
  int count;
  int size;

  // With no branch around it, one load need not wait for another.
  COHORT_DEVICE float operator()(int i, int d) const {
    const int nearest = least(i, count - 1);
    const int row = slots != nullptr ? static_cast<int>(slots[nearest]) : nearest;
    const float value = (data + least(d, size - 1))[Index{row} * stride];
    return i < count && d < size ? value : 0;
  }

  /// Without the values before `first`.
  COHORT_DEVICE Heads from(int first) const {
    return {data + first, stride, slots, count, size - first};
  }
};

template <class Thread>
COHORT_DEVICE void add_product(Thread thread, const TilePair& shared, int depth, Patch& sums) {
  COHORT_UNROLL_8
  for (int k = 0; k < depth; ++k) {
    const Quad left = shared.left[k][thread.id() / kGrid];
    const Quad right = shared.right[k][thread.id() % kGrid];
    COHORT_UNROLL
    for (int i = 0; i < kPatch; ++i) {
      COHORT_UNROLL
      for (int j = 0; j < kPatch; ++j) {
        sums.at[i][j] = multiply_add(left.at[i], right.at[j], sums.at[i][j]);
      }
    }
  }
}

/// result[i][j] = left[i] · right[j].
template <class Thread>
COHORT_DEVICE Patch dots(Thread thread, TilePair& shared, const Heads& left, const Heads& right) {
  Patch sums;
  const int k = thread.id() % kTile;
  for (int first = 0; first < left.size; first += kTile) {
    thread.sync();
    COHORT_UNROLL
    for (int round = 0; round < kGrid * kTile / kBlockThreads; ++round) {
      const int quad = round * (kBlockThreads / kTile) + thread.id() / kTile;
      const int i = quad * kPatch;
      const int d = first + k;
      shared.left[k][quad] = {{left(i, d), left(i + 1, d), left(i + 2, d), left(i + 3, d)}};
      shared.right[k][quad] = {{right(i, d), right(i + 1, d), right(i + 2, d), right(i + 3, d)}};
    }
    thread.sync();
    add_product(thread, shared, least(kTile, left.size - first), sums);
  }
  return sums;
}

/// sums[i] += Σ weights[i][j] · heads[j], for as many values as `sums` holds.
template <class Thread, int kHeadTiles>
COHORT_DEVICE void mix(Thread thread, TilePair& shared, const Patch& weights, const Heads& heads,
                       HeadPatches<kHeadTiles>& sums) {
  const int d = thread.id() % kTile;
  COHORT_UNROLL
  for (int tile = 0; tile < kHeadTiles; ++tile) {
    if (tile * kTile < heads.size) {
      thread.sync();
      COHORT_UNROLL
      for (int j = 0; j < kPatch; ++j) {
        shared.left[patch_column(thread, j)][thread.id() / kGrid] = {
            {weights.at[0][j], weights.at[1][j], weights.at[2][j], weights.at[3][j]}};
      }
      COHORT_UNROLL_8
      for (int round = 0; round < kTile * kTile / kBlockThreads; ++round) {
        const int j = round * (kBlockThreads / kTile) + thread.id() / kTile;
        shared.right[j][d / kPatch].at[d % kPatch] = heads(j, tile * kTile + d);
      }
      thread.sync();
      add_product(thread, shared, heads.count, sums.tiles[tile]);
    }
  }
}

/// Multiplies row i of a thread's patches.
template <int kHeadTiles>
COHORT_DEVICE void scale_row(HeadPatches<kHeadTiles>& sums, int i, float factor) {
  COHORT_UNROLL
  for (int j = 0; j < kHeadTiles * kPatch; ++j) {
    sums.tiles[j / kPatch].at[i][j % kPatch] *= factor;
  }
}

/// Writes the first `rows` heads of `size` values, `stride` apart.
template <class Thread, int kHeadTiles>
COHORT_DEVICE void store(Thread thread, const HeadPatches<kHeadTiles>& sums, float* to,
                         Index stride, Index rows, Index size) {
  COHORT_UNROLL
  for (int i = 0; i < kPatch; ++i) {
    COHORT_UNROLL
    for (int j = 0; j < kHeadTiles * kPatch; ++j) {
      const int d = j / kPatch * kTile + patch_column(thread, j % kPatch);
      if (patch_row(thread, i) < rows && d < size) {
        to[patch_row(thread, i) * stride + d] = sums.tiles[j / kPatch].at[i][j % kPatch];
      }
    }
  }
}

}  // namespace cohort::detail::gpu
