// Matrix products through cuBLAS. Tensor cores take bf16 on both sides, so an activation is split
// into two bf16 terms, which keep 16 of its bits, and each is multiplied in turn.
#pragma once

#include "cohort/backend/cuda/product.hpp"
#include "cohort/backend/cuda/thread.hpp"
#include "cohort/core/matrix.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort::detail::gpu {

struct SplitCell {
  MatrixView<const float> x;
  MatrixView<bf16> high;
  MatrixView<bf16> low;  // may be empty

  COHORT_DEVICE void operator()(Index row, Index column) const {
    const float value = x.row(row)[column];
    const bf16 nearest = bf16::nearest(value);
    high.row(row)[column] = nearest;
    if (!low.empty()) {
      low.row(row)[column] = bf16::nearest(value - nearest);
    }
  }
};

struct WidenCell {
  MatrixView<const f16> from;
  MatrixView<float> to;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    to.row(row)[column] = from.row(row)[column];
  }
};

template <class B>
void run_kernels(B& backend, const ops::Gemm<float>& op) {
  if (suits_blas(op.a) && suits_blas(op.b)) {
    queue_of(backend).multiply(product_of(op.a, op.b, op.out, op.accumulate));
  } else {
    run_generic(backend, op);
  }
}

template <class B>
void multiply_frozen(B& backend, MatrixView<const float> x, MatrixView<const bf16> weights,
                     bool transposed, MatrixView<float> out, bool accumulate) {
  if (x.empty() || out.empty()) {
    run_generic(backend, ops::Gemm<float>{x, {}, out, accumulate});  // an empty sum reads nothing
    return;
  }
  const bool split = !options_of(backend).round_activations;
  // Tensor cores are fastest on rows that start at multiples of 16 bytes.
  Matrix<bf16> terms(backend, (split ? 2 : 1) * x.rows, round_up(x.columns, 8));
  const MatrixView<bf16> high = terms.view().slice_rows(0, x.rows).slice_columns(0, x.columns);
  const MatrixView<bf16> low =
      terms.view().slice_rows(x.rows, split ? x.rows : 0).slice_columns(0, x.columns);
  launch_cells(backend, SplitCell{x, high, low}, x.rows, x.columns);
  const MatrixView<const bf16> right = transposed ? weights.transposed() : weights;
  queue_of(backend).multiply(product_of<bf16>(high, right, out, accumulate));
  if (split) {
    queue_of(backend).multiply(product_of<bf16>(low, right, out, true));
  }
}

template <class B>
void multiply_frozen(B& backend, MatrixView<const float> x, MatrixView<const float> weights,
                     bool transposed, MatrixView<float> out, bool accumulate) {
  run_kernels(backend,
              ops::Gemm<float>{x, transposed ? weights.transposed() : weights, out, accumulate});
}

/// Gradients are too small for f16, so it is the weights that change type.
template <class B>
void multiply_frozen(B& backend, MatrixView<const float> x, MatrixView<const f16> weights,
                     bool transposed, MatrixView<float> out, bool accumulate) {
  Matrix<float> wide(backend, weights.rows, weights.columns);
  launch_cells(backend, WidenCell{weights, wide.view()}, weights.rows, weights.columns);
  multiply_frozen(backend, x, std::as_const(wide).view(), transposed, out, accumulate);
}

template <class W>
MatrixView<const W> plain_matrix(WeightView<W> weights) {
  require(weights.packing == Packing{}, "cuda: these weights were packed for another backend");
  return {weights.data, weights.rows, weights.columns, weights.columns, 1};
}

template <class B, class W>
void run_kernels(B& backend, const ops::Matmul<float, W>& op) {
  multiply_frozen(backend, op.x, plain_matrix(op.weights), true, op.out, false);
}

template <class B, class W>
void run_kernels(B& backend, const ops::MatmulBackward<float, W>& op) {
  multiply_frozen(backend, op.d_out, plain_matrix(op.weights), false, op.d_x, op.accumulate);
}

}  // namespace cohort::detail::gpu
