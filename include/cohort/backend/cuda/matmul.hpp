// Matrix products through cuBLAS. Tensor cores take bf16 on both sides, so an activation is split
// into two bf16 terms, which keep 16 of its bits, and both are multiplied.
#pragma once

#include "cohort/backend/cuda/product.hpp"
#include "cohort/backend/cuda/thread.hpp"
#include "cohort/core/matrix.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort::detail::gpu {

struct alignas(8) FourTerms {
  bf16 at[4];
};

/// Splits four values of a row. The terms' rows are padded, with copies of their last value.
struct SplitCell {
  MatrixView<const float> x;
  MatrixView<FourTerms> terms;  // the high ones, and then any low ones

  COHORT_DEVICE void operator()(Index row, Index four) const {
    FourTerms high;
    FourTerms low;
    COHORT_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float value = x.row(row)[least(4 * four + i, x.columns - 1)];
      high.at[i] = bf16::nearest(value);
      low.at[i] = bf16::nearest(value - high.at[i]);
    }
    terms.row(row)[four] = high;
    if (terms.rows > x.rows) {
      terms.row(x.rows + row)[four] = low;
    }
  }
};

struct JoinCell {
  MatrixView<const float> products;  // of the high terms, and then of the low ones
  MatrixView<float> out;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    out.row(row)[column] = products.row(row)[column] + products.row(out.rows + row)[column];
  }
};

/// Up to here a product takes as long as reading its weights, so both terms go through at once.
inline constexpr Index kFewRows = 256;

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

/// The high bf16 terms of x, above the low ones if there are two.
class Terms {
 public:
  // Tensor cores are fastest on rows that start at multiples of 16 bytes.
  template <class B>
  Terms(B& backend, MatrixView<const float> x, Index count)
      : fours_(backend, count * x.rows, round_up(x.columns, 8) / 4), columns_(x.columns) {
    launch_cells(backend, SplitCell{x, fours_.view()}, x.rows, fours_.columns());
  }

  MatrixView<const bf16> view() const {
    return {reinterpret_cast<const bf16*>(fours_.flat().data()), fours_.rows(), columns_,
            4 * fours_.columns(), 1};
  }

 private:
  Matrix<FourTerms> fours_;
  Index columns_;
};

template <class B>
bool stacks_terms(B& backend, MatrixView<const float> x, MatrixView<float> out) {
  return !options_of(backend).round_activations && x.rows <= kFewRows && !x.empty() && !out.empty();
}

/// The product of the high terms of x, above that of the low ones.
template <class B>
Matrix<float> stacked_products(B& backend, MatrixView<const float> x,
                               MatrixView<const bf16> right) {
  const Terms terms(backend, x, 2);
  Matrix<float> products(backend, 2 * x.rows, right.columns);
  queue_of(backend).multiply(product_of(terms.view(), right, products.view(), false));
  return products;
}

template <class B>
void multiply_terms(B& backend, MatrixView<const float> x, Index count,
                    MatrixView<const bf16> right, MatrixView<float> out, bool accumulate) {
  if (x.empty() || out.empty()) {
    run_generic(backend, ops::Gemm<float>{x, {}, out, accumulate});  // an empty sum reads nothing
    return;
  }
  const Terms terms(backend, x, count);
  for (Index i = 0; i < count; ++i) {
    queue_of(backend).multiply(
        product_of(terms.view().slice_rows(i * x.rows, x.rows), right, out, accumulate || i > 0));
  }
}

template <class B>
void multiply_frozen(B& backend, MatrixView<const float> x, MatrixView<const bf16> weights,
                     bool transposed, MatrixView<float> out, bool accumulate) {
  const MatrixView<const bf16> right = transposed ? weights.transposed() : weights;
  if (stacks_terms(backend, x, out) && !accumulate) {
    const Matrix<float> products = stacked_products(backend, x, right);
    launch_cells(backend, JoinCell{products.view(), out}, out.rows, out.columns);
  } else {
    multiply_terms(backend, x, options_of(backend).round_activations ? 1 : 2, right, out,
                   accumulate);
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

/// Either way through a frozen product. The generic form takes off what cuBLAS cannot do.
template <class B, class Op>
void multiply_either(B& backend, const Op& op, MatrixView<const float> x, bool transposed,
                     MatrixView<float> out, bool accumulate) {
  const auto weights = plain_matrix(op.weights);
  if constexpr (std::is_same_v<decltype(op.weights), WeightView<bf16>>) {
    if (op.features() == kBf16Arithmetic) {
      return multiply_terms(backend, x, 1, transposed ? weights.transposed() : weights, out,
                            accumulate);
    }
  }
  if (op.features() == 0) {
    multiply_frozen(backend, x, weights, transposed, out, accumulate);
  } else {
    run_generic(backend, op);
  }
}

template <class B, PlainFormat W>
void run_kernels(B& backend, const ops::Matmul<float, W>& op) {
  multiply_either(backend, op, op.x, true, op.out, false);
}

template <class B, PlainFormat W>
void run_kernels(B& backend, const ops::MatmulBackward<float, W>& op) {
  multiply_either(backend, op, op.d_out, false, op.d_x, op.accumulate);
}

}  // namespace cohort::detail::gpu
