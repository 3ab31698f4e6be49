// How a matrix product is split over threads, and fed in blocks to the product kernel.
//
// Threads split outputs. The shared axis is cut at fixed places, so the order of an output's sum
// depends neither on the threads nor on the other rows.
#pragma once

#include <algorithm>

#include "cohort/backend/cpu/workers.hpp"
#include "cohort/ops/weights.hpp"

namespace cohort::detail {

/// Panels in a block: a strip of `a` is read this many times while it is in the first-level cache.
inline constexpr Index kBlockPanels = 4;
inline constexpr Index kBlockColumns = kBlockPanels * kLanes;

/// The part of a product's right side that the kernel is about to use.
struct Block {
  Index first_step = 0;
  Index steps = 0;
  Index first_column = 0;
  Index columns = 0;
};

/// The outputs that one task computes.
struct ProductTask {
  Share rows;
  Index first_column;
  Index end_column;

  /// Calls `f(block, next block)` for blocks of `steps` steps, once even with no depth. The last
  /// one's next has no columns.
  template <class F>
  void for_each_block(Index depth, Index steps, const F& f) const {
    const auto at = [&](Index step, Index column) {
      return Block{step, std::min(steps, depth - step), column,
                   std::min(kBlockColumns, end_column - column)};
    };
    for (Block block = at(0, first_column); block.columns > 0;) {
      const Index column = block.first_column + block.columns;
      const Index step = block.first_step + block.steps;
      const Block next = column < end_column ? at(block.first_step, column)
                         : step < depth      ? at(step, first_column)
                                             : Block{};
      f(block, next);
      block = next;
    }
  }

  template <class T>
  MatrixView<T> own_rows(MatrixView<T> matrix) const {
    return matrix.slice_rows(rows.first, rows.size());
  }
};

struct ProductShape {
  Index rows;
  Index columns;
  Index depth;
  Index most_rows;           ///< in a task
  Index unit = 2 * kLanes;   ///< of a task's columns; one panel has too few sums for full speed
  bool shares_left = false;  ///< the left side is prepared once, and not by each task
};

/// Calls `f(task, scratch)` for parts of the outputs.
template <class F>
void share_product(Tuned tuned, const ProductShape& c, const F& f) {
  if (c.rows == 0 || c.columns == 0) {
    return;
  }
  const Index threads = tuned.workers.threads();
  const Index panels = divide_up(c.columns, kLanes);
  const Index blocks = divide_up(panels, kBlockPanels);
  const Index work = std::max<Index>(c.rows, 4) * panels * kLanes * c.depth;
  const Index wanted = tuned.workers.tasks_for(work);
  Index row_tasks = divide_up(c.rows, c.most_rows);
  if (c.rows >= 96 * threads && wanted > 1) {
    row_tasks = round_up(row_tasks, threads);
  }
  Index column_tasks = std::min(divide_up(wanted, row_tasks), blocks);
  if (column_tasks > threads) {
    column_tasks -= column_tasks % threads;
  }
  if (c.rows >= 96 * threads &&
      !c.shares_left) {  // then no row of the left side is read by two threads
    column_tasks = 1;
  }
  if (row_tasks * column_tasks < std::min(wanted, threads)) {
    row_tasks = divide_up(std::min(wanted, threads), column_tasks);
  }
  if (wanted > 1 && column_tasks % threads != 0) {
    row_tasks = round_up(row_tasks, threads);
  }
  row_tasks = std::min(row_tasks, c.rows);

  tuned.workers.run(row_tasks * column_tasks, [&](Index task, Scratch& scratch) {
    const Share mine(divide_up(c.columns, c.unit), column_tasks, task % column_tasks);
    f(ProductTask{Share(c.rows, row_tasks, task / column_tasks), mine.first * c.unit,
                  std::min(mine.end * c.unit, c.columns)},
      scratch);
  });
}

template <class W>
const W* address_of(WeightView<W> weights, Index row, Index column) {
  return weights.data + weights.packing.offset(row, column, weights.columns);
}

/// Scratch for the float panels of a block: one row for each.
inline MatrixView<float> block_scratch(const Block& block, Scratch& scratch) {
  return scratch.matrix(0, divide_up(block.columns, kLanes), block.steps * kLanes);
}

}  // namespace cohort::detail
