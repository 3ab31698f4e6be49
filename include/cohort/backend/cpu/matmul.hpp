// The tuned matrix products: how each is split over threads and fed to the one product kernel.
//
// Threads split outputs. The shared axis is cut at fixed places, so the order of an output's sum
// depends neither on the threads nor on the other rows.
#pragma once

#include <algorithm>
#include <type_traits>

#include "cohort/backend/cpu/workers.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort::detail {

/// bf16 pairs let one 32-bit lane widen to two steps, by a shift and by a mask.
template <class W>
inline constexpr Packing kCpuPacking{.panel = kLanes, .depth = std::is_same_v<W, bf16> ? 2 : 1};

/// The part of a product's right side that the kernel is about to use.
struct Block {
  Index first_step;
  Index steps;
  Index first_column;
  Index columns;
  Index columns_after;  ///< how many more columns this thread takes next
};

struct Blocking {
  Index rows;
  Index steps;
};

/// Panels in a block: a strip of `a` is read this many times while it is in the first-level cache.
inline constexpr Index kBlockPanels = 4;

/// c = a · b, where `panels_of(block, scratch)` gives the Panels of a block of b.
template <class Source>
void run_product(Tuned tuned, MatrixView<const float> a, MatrixView<float> c, bool accumulate,
                 Blocking blocking, const Source& panels_of) {
  if (c.empty()) {
    return;
  }
  // A task is worth a thread from a few microseconds up; several a thread even out their speeds.
  const Index threads = tuned.workers.threads();
  const Index panels = divide_up(c.columns, kLanes);
  const Index work = std::max<Index>(c.rows, 4) * panels * kLanes * a.columns;
  const Index wanted =
      std::clamp<Index>(work >> 16, 1, threads) * std::clamp<Index>((work >> 22) / threads, 1, 8);
  Index row_tasks = divide_up(c.rows, blocking.rows);
  Index column_tasks = std::min(divide_up(wanted, row_tasks), divide_up(panels, kBlockPanels));
  if (column_tasks > threads) {
    column_tasks -= column_tasks % threads;
  }
  if (row_tasks * column_tasks < std::min(wanted, 2 * threads)) {
    row_tasks = std::min(c.rows, round_up(divide_up(std::min(wanted, 2 * threads), column_tasks),
                                          column_tasks % threads == 0 ? 1 : threads));
  }

  tuned.workers.run(row_tasks * column_tasks, [&](Index task, Scratch& scratch) {
    const Share rows(c.rows, row_tasks, task / column_tasks);
    const Share mine(panels, column_tasks, task % column_tasks);
    const Index end = std::min(mine.end * kLanes, c.columns);
    Index step = 0;
    do {  // once even with no steps, to write the zeros
      const Index steps = std::min(blocking.steps, a.columns - step);
      for (Index column = mine.first * kLanes; column < end; column += kBlockPanels * kLanes) {
        const Index columns = std::min(kBlockPanels * kLanes, end - column);
        const auto b =
            panels_of(Block{step, steps, column, columns, end - column - columns}, scratch);
        const auto left = a.slice_rows(rows.first, rows.size()).slice_columns(step, steps);
        const auto out = c.slice_rows(rows.first, rows.size()).slice_columns(column, columns);
        if constexpr (std::is_same_v<decltype(b), const Panels<bf16>>) {
          tuned.kernels.multiply_bf16({left, b, out, accumulate || step > 0});
        } else {
          tuned.kernels.multiply({left, b, out, accumulate || step > 0});
        }
      }
      step += steps;
    } while (step < a.columns);
  });
}

/// Scratch for the float panels of a block: one row for each.
inline MatrixView<float> block_scratch(const Block& block, Scratch& scratch) {
  return scratch.matrix(0, divide_up(block.columns, kLanes), block.steps * kLanes);
}

/// Widens the columns from `first` on, of the panel that starts at `row`.
template <class W>
void widen_panel(const KernelTable& kernels, WeightView<W> weights, Index row, Index first,
                 Index columns, float* out) {
  const W* from = weights.data + weights.packing.offset(row, first, weights.columns);
  if constexpr (std::is_same_v<W, bf16>) {
    kernels.widen_bf16(from, columns, out);
  } else if constexpr (std::is_same_v<W, f16>) {
    kernels.widen_f16(from, columns, out);
  } else {
    std::copy_n(from, columns * kLanes, out);
  }
}

template <class W>
void check_packing(const char* op, WeightView<W> weights) {
  require(weights.packing == kCpuPacking<W>, op,
          ": the weights were packed for another backend; load the model with Cpu");
}

template <class W>
void run_tuned(Tuned tuned, const ops::Matmul<float, W>& op) {
  const WeightView<W>& weights = op.weights;
  check_packing(op.name, weights);
  if constexpr (!std::is_same_v<W, f16>) {
    // Read in place, and widened in registers.
    if (weights.columns > 0 && weights.columns % weights.packing.depth == 0) {
      const auto in_place = [&](const Block& block, Scratch&) {
        const Index next = round_up(std::min(block.columns_after, block.columns), kLanes);
        return Panels<W>{weights.data + block.first_column * weights.columns, kLanes,
                         kLanes * weights.columns, next * weights.columns * Index{sizeof(W)}};
      };
      run_product(tuned, op.x, op.out, false, {.rows = 192, .steps = weights.columns}, in_place);
      return;
    }
  }
  const auto widened = [&](const Block& block, Scratch& scratch) {
    const MatrixView<float> panels = block_scratch(block, scratch);
    for (Index panel = 0; panel < panels.rows; ++panel) {
      widen_panel(tuned.kernels, weights, block.first_column + panel * kLanes, block.first_step,
                  block.steps, panels.row(panel));
    }
    return Panels<float>{panels.data, kLanes, panels.row_stride};
  };
  run_product(tuned, op.x, op.out, false, {.rows = 768, .steps = 512}, widened);
}

/// Reads the same packed weights as the forward product, and turns each block in cache.
template <class W>
void run_tuned(Tuned tuned, const ops::MatmulBackward<float, W>& op) {
  check_packing(op.name, op.weights);
  const auto turned = [&](const Block& block, Scratch& scratch) {
    const MatrixView<float> panels = block_scratch(block, scratch);
    alignas(64) float wide[kBlockPanels * kLanes * kLanes] = {};
    for (Index step = 0; step < block.steps; step += kLanes) {
      widen_panel(tuned.kernels, op.weights, block.first_step + step, block.first_column,
                  block.columns, wide);
      for (Index panel = 0; panel < panels.rows; ++panel) {
        const float* rows[kLanes];
        for (Index lane = 0; lane < kLanes; ++lane) {
          rows[lane] = wide + (panel * kLanes + lane) * kLanes;
        }
        tuned.kernels.transpose(rows, std::min(kLanes, block.steps - step),
                                panels.row(panel) + step * kLanes);
      }
    }
    return Panels<float>{panels.data, kLanes, panels.row_stride};
  };
  run_product(tuned, op.d_out, op.d_x, op.accumulate, {.rows = 1536, .steps = 384}, turned);
}

inline void run_tuned(Tuned tuned, const ops::Gemm<float>& op) {
  const MatrixView<const float>& b = op.b;
  const auto panels_of = [&](const Block& block, Scratch& scratch) {
    const auto part = b.slice_rows(block.first_step, block.steps)
                          .slice_columns(block.first_column, block.columns);
    if (part.column_stride == 1 && part.columns % kLanes == 0) {
      return Panels<float>{part.data, part.row_stride, kLanes};
    }
    const MatrixView<float> panels = block_scratch(block, scratch);
    for (Index panel = 0; panel < panels.rows; ++panel) {
      const float* columns[kLanes];  // lanes past the edge repeat the last column
      for (Index lane = 0; lane < kLanes; ++lane) {
        columns[lane] =
            part.data + std::min(panel * kLanes + lane, part.columns - 1) * part.column_stride;
      }
      if (part.row_stride == 1) {
        tuned.kernels.transpose(columns, part.rows, panels.row(panel));
        continue;
      }
      for (Index i = 0; i < part.rows * kLanes; ++i) {
        panels(panel, i) = columns[i % kLanes][i / kLanes * part.row_stride];
      }
    }
    return Panels<float>{panels.data, kLanes, panels.row_stride};
  };
  // A transposed `a` means that the shared axis is the tokens, whose rows lie far apart on both
  // sides. Short blocks of them stay in cache.
  const Index steps = op.a.column_stride == 1 ? 2048 : 32;
  run_product(tuned, op.a, op.out, op.accumulate, {.rows = 1536, .steps = steps}, panels_of);
}

}  // namespace cohort::detail
