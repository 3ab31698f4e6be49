// The product with frozen weights on tensor cores, forward and backward, for up to three matrices
// of weights that share their input, or for groups of rows that have a matrix each.
//
// An output's sum is never split. It takes the adapter's term, then the low terms of the input, and
// then the high ones, 16 steps at a time. So the tiles may vary with the batch, and no bit does.
#pragma once

#include <algorithm>

#include "cohort/backend/cuda/group_tile.hpp"
#include "cohort/backend/cuda/partial_sums.hpp"
#include "cohort/backend/cuda/product_input.hpp"
#include "cohort/backend/cuda/weight_tile.hpp"

namespace cohort::detail::gpu {

inline constexpr int kMostMaps = 3;

template <class W>
struct ProductMap {
  WeightView<W> weights;
  const float* bias;
  MatrixView<const float> addend;
  MatrixView<float> out;
};

/// inner · B for the rows from `first_row` on.
struct UpTerm {
  PartialSums inner;
  const float* b;
  float* inner_out;  // receives the joined `inner`, unless it is null
  int b_stride;
  int inner_stride;
  int first_row;
  int map;
};

template <class W>
struct Product {
  MatrixView<const Words> high{};
  MatrixView<const Words> low{};  // may be empty
  int first_row = 0;
  int end_row = 0;
  int map_count = 0;
  int term_count = 0;
  ProductMap<W> maps[kMostMaps]{};
  UpTerm terms[kMostTerms]{};
  View<const ops::RowGroup> groups{};  // if there are any, they take these in the one map's place
  const WeightView<W>* of_groups = nullptr;

  Index rows_of_a_matrix() const {
    return (end_row - first_row) / std::max<Index>(groups.size(), 1);
  }

  /// How many tiles of this width cover the maps' outputs.
  COHORT_HOST_DEVICE int tiles_across(int width) const {
    Index tiles = 0;
    for (int i = 0; i < map_count; ++i) {
      tiles += divide_up(maps[i].out.columns, width);
    }
    return static_cast<int>(tiles);
  }
};

/// A block's rows and columns, the steps that it stages at once, and how many warps lie across it.
template <int kRowsOf, int kColumnsOf, int kDepthOf, int kWarpsAcrossOf>
struct Tiling {
  static constexpr int kRows = kRowsOf;
  static constexpr int kColumns = kColumnsOf;
  static constexpr int kDepth = kDepthOf;
  static constexpr int kWarpsAcross = kWarpsAcrossOf;
};

template <class W, bool kForward, class Tiles>
struct ProductKernel {
  static constexpr int kThreads = kProductThreads;
  static constexpr int kRows = Tiles::kRows;
  static constexpr int kColumns = Tiles::kColumns;
  static constexpr int kDepth = Tiles::kDepth;
  static constexpr int kAcross = kColumns / kPatch / Tiles::kWarpsAcross;  // a warp's patches
  static constexpr int kDown = kRows / kPatch * Tiles::kWarpsAcross / (kThreads / kLanes);

  struct Stage {
    Tile<kRows, kDepth> input;
    WeightTile<W, kForward ? kColumns : kDepth, kForward ? kDepth : kColumns> weights;
  };

  // Two blocks fit on an A100's multiprocessor.
  static constexpr int kStages = std::min<int>((80 << 10) / sizeof(Stage), 6);

  struct Shared {
    Stage stages[kStages];
  };

  Product<W> product;

  Index blocks() const {
    const Index rows = product.end_row - product.first_row;
    return product.tiles_across(kColumns) *
           (product.groups.empty() ? divide_up(rows, kRows)
                                   : GroupTile::count(rows, product.groups.size(), kRows));
  }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const Place block = place_of(static_cast<int>(thread.block()));
    if (block.row >= block.end) {
      return;
    }
    const WeightWords weights = product.groups.empty() ? locate(product.maps[block.map].weights)
                                                       : locate(product.of_groups[block.group]);
    const int row = warp_of(thread) / Tiles::kWarpsAcross * kDown * kPatch;
    const int column = warp_of(thread) % Tiles::kWarpsAcross * kAcross * kPatch;
    const Place warp{block.map, block.row + row, block.column + column, block.end};
    const bool has_rows = warp.row < warp.end;
    const int stages = (product.low.empty() ? 1 : 2) * stages_of_term();

    COHORT_NO_UNROLL
    for (int i = 0; i < kStages - 1; ++i) {
      start(thread, shared, weights, block, i, stages);
    }
    Patch sums[kDown][kAcross] = {};
    for (int t = 0; kForward && t < product.term_count; ++t) {
      add_adapter(thread, shared.stages[kStages - 1], product.terms[t], block, warp, sums);
    }
    for (int i = 0; i < stages; ++i) {
      thread.wait(Pending<kStages - 2>());
      thread.sync();
      start(thread, shared, weights, block, i + kStages - 1, stages);
      if (has_rows) {
        add_stage(thread, shared.stages[i % kStages], row, column, sums);
      }
    }
    if (has_rows) {
      finish(thread, warp, sums);
    }
  }

 private:
  struct Place {
    int map;
    int row;
    int column;
    int end;  // of the rows
    int group = 0;
  };

  // Blocks that run together take eight tiles of rows, so that they share their weights in cache.
  COHORT_DEVICE Place place_of(int block) const {
    constexpr int kBand = 8;
    const int across = product.tiles_across(kColumns);
    if (!product.groups.empty()) {
      const GroupTile tile(product.groups, kRows, block / across);
      return {0, tile.first, block % across * kColumns, tile.end, tile.group};
    }
    const int first = block / (kBand * across) * kBand;
    const int down = static_cast<int>(divide_up(product.end_row - product.first_row, kRows));
    const int band = least(down - first, kBand);
    block -= first * across;
    Place place{0, product.first_row + (first + block % band) * kRows, block / band * kColumns,
                product.end_row};
    while (place.column >= product.maps[place.map].out.columns) {
      place.column -= static_cast<int>(round_up(product.maps[place.map++].out.columns, kColumns));
    }
    return place;
  }

  COHORT_DEVICE int stages_of_term() const {
    return static_cast<int>(divide_up(product.high.columns, kDepth / 8));
  }

  template <class Thread>
  COHORT_DEVICE void start(Thread thread, Shared& shared, const WeightWords& weights, Place block,
                           int i, int stages) const {
    if (i < stages) {
      const int each = stages_of_term();
      const int step = (i < each ? i : i - each) * kDepth;
      const WordRows input{i < stages - each ? product.low.data : product.high.data, block.end,
                           static_cast<int>(product.high.columns)};
      Stage& stage = shared.stages[i % kStages];
      stage_words<kDepth / 8>(thread, stage.input.words, input, block.row, step / 8);
      stage.weights.stage(thread, weights, kForward ? block.column : step,
                          kForward ? step : block.column);
    }
    thread.commit();
  }

  template <class Thread>
  COHORT_DEVICE static void add_stage(Thread thread, const Stage& stage, int row, int column,
                                      Patch (&sums)[kDown][kAcross]) {
    COHORT_UNROLL
    for (int step = 0; step < kDepth; step += kPatch) {
      Terms right[kAcross];
      COHORT_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        right[j] = weight_terms<kForward>(thread, stage.weights, step, column + j * kPatch);
      }
      COHORT_UNROLL
      for (int i = 0; i < kDown; ++i) {
        const Words left = stage.input.left(thread, row + i * kPatch, step);
        COHORT_UNROLL
        for (int j = 0; j < kAcross; ++j) {
          if constexpr (!kFitsBf16<W>) {
            thread.multiply(sums[i][j], left, right[j].low);
          }
          thread.multiply(sums[i][j], left, right[j].high);
        }
      }
    }
  }

  // The other rows keep their sums, and do not add zeros: one tenant's NaNs must stay its own.
  template <class Thread>
  COHORT_DEVICE void add_adapter(Thread thread, Stage& room, const UpTerm& term, Place block,
                                 Place warp, Patch (&sums)[kDown][kAcross]) const {
    const int end = least(term.first_row + term.inner.rows, product.end_row);
    const int outputs = static_cast<int>(product.maps[block.map].out.columns);
    if (term.map != block.map || block.row >= end || block.row + kRows <= term.first_row) {
      return;
    }
    for (int step = 0; step < term.inner.columns; step += kPatch) {
      thread.sync();
      join_inner(thread, room, term, block, end, step);
      thread.sync();
      COHORT_UNROLL
      for (int j = 0; j < kAcross; ++j) {
        const int column = warp.column + j * kPatch;
        const float* b = term.b + Index{step} * term.b_stride + column;
        const Terms right = terms_of(right_patch(thread, [&](int k, int n) {
          const bool real = step + k < term.inner.columns && column + n < outputs;
          return real ? b[k * term.b_stride + n] : 0;
        }));
        COHORT_UNROLL
        for (int i = 0; i < kDown; ++i) {
          const int top = warp.row + i * kPatch;
          if (top < end && top + kPatch > term.first_row) {
            Patch with = sums[i][j];
            add_product(thread, with,
                        {room.input.left(thread, top - block.row, 0),
                         room.input.left(thread, top - block.row, kPatch)},
                        right);
            COHORT_UNROLL
            for (int n = 0; n < 8; ++n) {
              const int row = top + patch_row(thread, n);
              sums[i][j].at[n] = row >= term.first_row && row < end ? with.at[n] : sums[i][j].at[n];
            }
          }
        }
      }
    }
  }

  // Puts 16 columns of the term's `inner` into a stage that is still free: the high terms, and
  // beside them the low ones.
  template <class Thread>
  COHORT_DEVICE static void join_inner(Thread thread, Stage& room, const UpTerm& term, Place block,
                                       int end, int step) {
    COHORT_NO_UNROLL
    for (int i = thread.id(); i < 2 * kRows; i += kThreads) {
      const int row = block.row + i / 2 - term.first_row;
      const int column = step + i % 2 * 8;
      Patch inner{};
      if (row >= 0 && block.row + i / 2 < end) {
        inner = term.inner.eight(row, column);
        COHORT_UNROLL
        for (int n = 0; n < 8; ++n) {
          if (block.column == 0 && term.inner_out != nullptr && column + n < term.inner.columns) {
            term.inner_out[Index{row} * term.inner_stride + column + n] = inner.at[n];
          }
        }
      }
      const Terms split = terms_of(inner);
      room.input.words[i / 2][i % 2] = split.high;
      room.input.words[i / 2][2 + i % 2] = split.low;
    }
  }

  // The addend may be `out`, so a load would wait for any store before it. A row of patches is
  // loaded whole, and then stored.
  template <class Thread>
  COHORT_DEVICE void finish(Thread thread, Place warp, Patch (&sums)[kDown][kAcross]) const {
    const ProductMap<W>& map = product.maps[warp.map];
    const int outputs = static_cast<int>(map.out.columns);
    COHORT_UNROLL
    for (int i = 0; i < kDown; ++i) {
      const int top = warp.row + i * kPatch;
      const auto add = [&](const float* values, Index stride) {
        COHORT_UNROLL
        for (int n = 0; n < 8 * kAcross; ++n) {
          const int row = top + patch_row(thread, n % 8);
          const int column = warp.column + n / 8 * kPatch + patch_column(thread, n % 8);
          sums[i][n / 8].at[n % 8] +=
              row < warp.end && column < outputs ? values[row * stride + column] : 0;
        }
      };
      if (map.bias != nullptr) {
        add(map.bias, 0);
      }
      if (!map.addend.empty()) {
        add(map.addend.data, map.addend.row_stride);
      }
      COHORT_UNROLL
      for (int n = 0; n < 8 * kAcross; n += 2) {
        if (const int row = top + patch_row(thread, n % 8); row < warp.end) {
          write_pair(thread, sums[i][n / 8], n % 8, map.out.row(row),
                     warp.column + n / 8 * kPatch + patch_column(thread, n % 8), outputs);
        }
      }
    }
  }
};

}  // namespace cohort::detail::gpu
