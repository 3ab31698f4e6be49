// The tuned products of matrices that are not frozen, which are the adapters'.
#pragma once

#include <algorithm>

#include "cohort/backend/cpu/product.hpp"
#include "cohort/ops/lora.hpp"

namespace cohort::detail {

/// A block of `b` as panels: in place where its layout allows.
inline Panels<float> panels_of(const KernelTable& kernels, MatrixView<const float> b,
                               const Block& block, Scratch& scratch) {
  const auto part =
      b.slice_rows(block.first_step, block.steps).slice_columns(block.first_column, block.columns);
  if (part.column_stride == 1 && part.columns % kLanes == 0) {
    return {part.data, part.row_stride, kLanes};
  }
  const MatrixView<float> panels = block_scratch(block, scratch);
  for (Index panel = 0; panel < panels.rows; ++panel) {
    const float* columns[kLanes];  // lanes past the edge repeat the last column
    for (Index lane = 0; lane < kLanes; ++lane) {
      columns[lane] =
          part.data + std::min(panel * kLanes + lane, part.columns - 1) * part.column_stride;
    }
    if (part.row_stride == 1) {
      kernels.full_cache.turn({columns, columns}, part.rows, panels.row(panel));
      continue;
    }
    for (Index i = 0; i < part.rows * kLanes; ++i) {
      panels(panel, i) = columns[i % kLanes][i / kLanes * part.row_stride];
    }
  }
  return {panels.data, kLanes, panels.row_stride};
}

/// The activations that follow a block's. They are the large side of an adapter's product: `a` if
/// the output is narrow, and else `b`. A transposed `a` means that the shared axis is the tokens.
inline Upcoming upcoming_activations(const ops::Gemm<float>& op, const ProductTask& task,
                                     const Block& block) {
  const auto rows_of = [](MatrixView<const float> matrix, Index first, Index end) {
    const Index bytes =
        (std::min(end, matrix.rows) - first) * matrix.row_stride * Index{sizeof(float)};
    return bytes > 0 ? Upcoming{matrix.row(first), bytes} : Upcoming{};
  };
  const bool narrow = op.out.columns <= kLanes;
  if (op.a.column_stride == 1) {
    return narrow ? rows_of(op.a, task.rows.first + 6, task.rows.end) : Upcoming{};
  }
  const Index width = task.end_column - task.first_column;
  const auto next_step = [&](Index column) {  // each block fetches its share
    return block.first_step + block.steps + block.steps * (column - task.first_column) / width;
  };
  return rows_of(narrow ? op.a.transposed() : op.b, next_step(block.first_column),
                 next_step(block.first_column + block.columns));
}

/// One task's part of a Gemm.
inline void multiply_part(const KernelTable& kernels, const ops::Gemm<float>& op,
                          const ProductTask& task, Scratch& scratch) {
  // Tokens lie far apart on both sides, so only short blocks of them stay in cache.
  const Index steps = op.a.column_stride == 1 ? 2048 : kChain;
  task.for_each_block(op.a.columns, steps, [&](const Block& block, const Block&) {
    Panels<float> b = panels_of(kernels, op.b, block, scratch);
    b.upcoming = upcoming_activations(op, task, block);
    kernels.multiply({task.own_rows(op.a).slice_columns(block.first_step, block.steps), b,
                      task.own_rows(op.out).slice_columns(block.first_column, block.columns),
                      op.accumulate || block.first_step > 0});
  });
}

/// Adds the adapters' terms of a Matmul to a block of its outputs.
template <class Op>
void add_terms(const KernelTable& kernels, const Op& op, Share rows, const Block& block,
               Scratch& scratch) {
  for (const ops::LoraSegment<float>& segment : op.terms) {
    const ProductTask part{rows.within(op.first_row(segment), segment.x.rows), block.first_column,
                           block.first_column + block.columns};
    if (part.rows.size() > 0) {
      multiply_part(kernels, {segment.x, segment.weights, segment.out, true}, part, scratch);
    }
  }
}

/// LoraDown for some rows of a segment.
inline void multiply_down(const KernelTable& kernels, const ops::LoraSegment<float>& segment,
                          Share rows, Scratch& scratch) {
  const auto& [x, a, out, scale] = segment;
  if (rows.size() > 0) {
    multiply_part(kernels, {x, a, out}, {rows, 0, out.columns}, scratch);
  }
  for (Index row = rows.first; row < rows.end; ++row) {
    kernels.scale_row(out.row(row), out.columns, scale, out.row(row));
  }
}

inline void run_tuned(Tuned tuned, const ops::Gemm<float>& op) {
  share_product(tuned, {op.out.rows, op.out.columns, op.a.columns, 1536},
                [&](const ProductTask& task, Scratch& scratch) {
                  multiply_part(tuned.kernels, op, task, scratch);
                });
}

/// The segments' rows, taken one after the other, are shared out in one go.
inline void run_tuned(Tuned tuned, const ops::LoraDown<float>& op) {
  Index rows = 0;
  Index work = 1;  // of a row
  for (const ops::LoraSegment<float>& segment : op.segments) {
    rows += segment.x.rows;
    work = std::max(work, segment.x.columns * round_up(segment.out.columns, kLanes));
  }
  const Index tasks = std::min({rows, divide_up(rows * work, 1 << 16), tuned.workers.threads()});
  tuned.workers.run(tasks, [&](Index task, Scratch& scratch) {
    const Share share(rows, tasks, task);
    Index first = 0;
    for (const ops::LoraSegment<float>& segment : op.segments) {
      multiply_down(tuned.kernels, segment, share.within(first, segment.x.rows), scratch);
      first += segment.x.rows;
    }
  });
}

}  // namespace cohort::detail
