// The tuned products with weights in floating point: how each kind reaches the product kernel.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "cohort/backend/cpu/gemm.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort::detail {

/// The formats that are multiplied in floating point.
template <class W>
concept WidenedFormat = PlainFormat<W> || std::is_same_v<W, Mxfp4>;

template <class W>
void check_packing(const char* op, WeightView<W> weights) {
  if constexpr (PlainFormat<W>) {
    require(weights.packing == kCpuPacking<W>, op,
            ": the weights were packed for another backend; load the model with Cpu");
  }
}

/// Widens the columns from `first` on, of the panel that starts at `row`.
template <class W>
void widen_panel(const KernelTable& kernels, WeightView<W> weights, Index row, Index first,
                 Index columns, float* out) {
  const W* from = address_of(weights, row, first);
  if constexpr (std::is_same_v<W, bf16>) {
    kernels.widen_bf16(from, columns, out);
  } else if constexpr (std::is_same_v<W, f16>) {
    kernels.half_cache.widen(from, columns * kLanes, out);
  } else {
    std::copy_n(from, columns * kLanes, out);
  }
}

inline void widen_panel(const KernelTable& kernels, WeightView<Mxfp4> weights, Index row,
                        Index first, Index columns, float* out) {
  kernels.widen_mxfp4(address_of(weights.values, row, first / 2),
                      address_of(weights.scales, row, first / Mxfp4::kBlock), columns, out);
}

/// Whether a product runs on bf16 dot products.
template <class Op>
bool is_paired(const KernelTable& kernels, const Op& op) {
  return op.arithmetic == ops::Arithmetic::bf16 &&
         std::is_same_v<decltype(op.weights), WeightView<bf16>> &&
         kernels.multiply_pairs != nullptr;
}

/// A task's rows of a product's left side, in the form that the kernel takes.
class LeftSide {
 public:
  LeftSide(const KernelTable& kernels, ops::Arithmetic arithmetic, bool paired,
           MatrixView<const float> rows, Scratch& scratch)
      : kernels_(kernels), rows_(rows), paired_(paired) {
    if (arithmetic == ops::Arithmetic::bf16) {
      const MatrixView<float> rounded =
          scratch.matrix(1, rows.rows, paired_ ? divide_up(rows.columns, 2) : rows.columns);
      for (Index row = 0; row < rows.rows; ++row) {
        for (Index i = 0; row + 2 < rows.rows && i < rows.columns; i += kLanes) {
          __builtin_prefetch(rows.row(row + 2) + i, 0, 2);
        }
        if (paired_) {
          kernels.round_to_pairs(rows.row(row), rows.columns, rounded.row(row));
        } else {
          std::transform(rows.row(row), rows.row(row) + rows.columns, rounded.row(row),
                         bf16::nearest);
        }
      }
      rows_ = rounded;
    }
  }

  /// Whether `multiply` takes bf16 panels of this many steps.
  bool takes_bf16(Index steps) const { return paired_ || (steps > 0 && steps % 2 == 0); }

  void multiply(const Panels<bf16>& b, MatrixView<float> c, bool accumulate) const {
    if (paired_) {
      const auto* pairs = reinterpret_cast<const Bf16Pair*>(b.data);
      kernels_.multiply_pairs({rows_, {pairs, kLanes, b.panel / 2, b.upcoming}, c, accumulate});
    } else {
      kernels_.multiply_bf16({rows_, b, c, accumulate});
    }
  }

  MatrixView<const float> rows() const { return rows_; }

 private:
  const KernelTable& kernels_;
  MatrixView<const float> rows_;
  bool paired_;
};

/// A block's outputs of `weights` where they lie, with the next block's as upcoming.
template <class W>
Panels<W> in_place(WeightView<W> weights, const Block& block, const Block& next) {
  const Index width = weights.packing.padded_columns(weights.columns);
  const Upcoming upcoming{address_of(weights, next.first_column, 0),
                          round_up(next.columns, kLanes) * width * Index{sizeof(W)}};
  return {address_of(weights, block.first_column, 0), kLanes, kLanes * width, upcoming};
}

/// out = left · weightsᵀ for one block of outputs. Weights are widened in registers if they can be.
template <class W>
void multiply_block(const KernelTable& kernels, const LeftSide& left, const WeightView<W>& weights,
                    const Block& block, const Block& next, MatrixView<float> out,
                    Scratch& scratch) {
  if constexpr (std::is_same_v<W, bf16>) {
    if (left.takes_bf16(weights.columns)) {
      return left.multiply(in_place(weights, block, next), out, false);
    }
  } else if constexpr (std::is_same_v<W, float>) {
    return kernels.multiply({left.rows(), in_place(weights, block, next), out});
  }
  Block part = block;
  do {  // a chain at a time, which stays in the first-level cache
    part.steps = std::min(kChain, weights.columns - part.first_step);
    const MatrixView<float> panels = block_scratch(part, scratch);
    for (Index panel = 0; panel < panels.rows; ++panel) {
      widen_panel(kernels, weights, part.first_column + panel * kLanes, part.first_step, part.steps,
                  panels.row(panel));
    }
    kernels.multiply({left.rows().slice_columns(part.first_step, part.steps),
                      {panels.data, kLanes, panels.row_stride},
                      out,
                      part.first_step > 0});
    part.first_step += part.steps;
  } while (part.first_step < weights.columns);
}

/// So many rows of the left side stay in the second-level cache, beside a block of weights.
inline Index rows_in_cache(bool paired, Index steps) {
  return std::clamp<Index>((paired ? 400000 : 100000) / std::max<Index>(steps, 1), 48, 384);
}

template <WidenedFormat W>
void run_tuned(Tuned tuned, const ops::Matmul<float, W>& op) {
  const WeightView<W>& weights = op.weights;
  const MatrixView<float> out = op.out;
  check_packing(op.name, weights);
  const bool paired = is_paired(tuned.kernels, op);
  const Index most_rows = rows_in_cache(paired, weights.columns);
  share_product(
      tuned, {out.rows, out.columns, weights.columns, most_rows},
      [&](ProductTask task, Scratch& scratch) {
        const LeftSide left(tuned.kernels, op.arithmetic, paired, task.own_rows(op.x), scratch);
        task.for_each_block(weights.columns, weights.columns, [&](Block block, Block next) {
          multiply_block(tuned.kernels, left, weights, block, next,
                         task.own_rows(out).slice_columns(block.first_column, block.columns),
                         scratch);
          add_terms(tuned.kernels, op, task.rows, block, scratch);
        });
      });
}

/// d_x = left · weights for one block of inputs. It reads the same packed weights as the forward
/// product, and turns them in cache.
template <class W>
void multiply_block_backward(const KernelTable& kernels, const LeftSide& left,
                             const WeightView<W>& weights, const Block& block, const Block& next,
                             MatrixView<float> d_x, bool accumulate, Scratch& scratch) {
  if constexpr (std::is_same_v<W, bf16>) {
    if (left.takes_bf16(block.steps)) {
      const Index stride = round_up(block.steps, kLanes) * kLanes;
      auto* turned = reinterpret_cast<bf16*>(scratch.matrix(0, kBlockPanels, stride / 2).data);
      for (Index step = 0; step < block.steps; step += kLanes) {
        kernels.turn_bf16(address_of(weights, block.first_step + step, block.first_column),
                          block.columns, turned + step * kLanes, stride);
      }
      constexpr Index kRunBytes = kBlockColumns * kLanes * sizeof(bf16);
      static_assert(kRunBytes == 1 << Upcoming().run_bits);
      const Index panel_bytes = round_up(weights.columns, 2) * kLanes * Index{sizeof(bf16)};
      const Upcoming upcoming{address_of(weights, next.first_step, next.first_column),
                              divide_up(next.steps, kLanes) * kRunBytes, panel_bytes - kRunBytes};
      return left.multiply({turned, kLanes, stride, upcoming}, d_x, accumulate);
    }
  }
  const MatrixView<float> panels = block_scratch(block, scratch);
  alignas(64) float wide[kBlockColumns * kLanes] = {};
  for (Index step = 0; step < block.steps; step += kLanes) {
    widen_panel(kernels, weights, block.first_step + step, block.first_column, block.columns, wide);
    for (Index panel = 0; panel < panels.rows; ++panel) {
      const float* rows[kLanes];
      for (Index lane = 0; lane < kLanes; ++lane) {
        rows[lane] = wide + (panel * kLanes + lane) * kLanes;
      }
      kernels.full_cache.turn({rows, rows}, std::min(kLanes, block.steps - step),
                              panels.row(panel) + step * kLanes);
    }
  }
  kernels.multiply({left.rows(), {panels.data, kLanes, panels.row_stride}, d_x, accumulate});
}

template <WidenedFormat W>
void run_tuned(Tuned tuned, const ops::MatmulBackward<float, W>& op) {
  check_packing(op.name, op.weights);
  const Index depth = op.d_out.columns;
  const bool paired = is_paired(tuned.kernels, op);
  const Index steps = (paired ? 12 : 3) * kChain;
  const Index most_rows = rows_in_cache(paired, std::min(depth, steps));
  share_product(tuned, {op.d_x.rows, op.d_x.columns, depth, most_rows},
                [&](ProductTask task, Scratch& scratch) {
                  std::optional<LeftSide> left;
                  task.for_each_block(depth, steps, [&](const Block& block, const Block& next) {
                    if (block.first_column == task.first_column) {
                      left.emplace(
                          tuned.kernels, op.arithmetic, paired,
                          task.own_rows(op.d_out).slice_columns(block.first_step, block.steps),
                          scratch);
                    }
                    multiply_block_backward(
                        tuned.kernels, *left, op.weights, block, next,
                        task.own_rows(op.d_x).slice_columns(block.first_column, block.columns),
                        op.accumulate || block.first_step > 0, scratch);
                  });
                });
}

}  // namespace cohort::detail
