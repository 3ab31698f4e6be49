// The product with frozen weights of any format, forward and backward.
//
// The generic forms take off one feature at a time and run what is left, so an override of the
// plain product serves every call. It keeps results independent of the batch if the order of an
// output's sum depends only on the shared axis.
#pragma once

#include <algorithm>
#include <span>

#include "cohort/core/matrix.hpp"
#include "cohort/ops/formats/integers.hpp"
#include "cohort/ops/lora.hpp"
#include "cohort/ops/weights.hpp"

namespace cohort::ops {

/// What a frozen product makes of its activations. Sums are in `T`. An integer format then rounds
/// them in its own way.
enum class Arithmetic : Index {
  full,  ///< takes them as they are
  bf16,  ///< rounds them to bf16
};

/// out = the nearest bf16 of each value of x.
template <class T>
struct RoundToBf16 {
  static constexpr const char* name = "RoundToBf16";
  MatrixView<const T> x{};
  MatrixView<T> out{};

  void check() const { detail::check_rows(name, "out", out, x.rows, x.columns); }
  Index size() const { return x.rows * x.columns; }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    out(i / x.columns, i % x.columns) =
        bf16::nearest(static_cast<float>(x(i / x.columns, i % x.columns)));
  }
};

}  // namespace cohort::ops

namespace cohort::detail {

template <Backend B, class T>
Matrix<T> rounded_to_bf16(B& backend, MatrixView<const T> x) {
  Matrix<T> rounded(backend, x.rows, x.columns);
  run(backend, ops::RoundToBf16<T>{x, rounded.view()});
  return rounded;
}

/// `x`, or for an integer format its rounded copy in `room`.
template <Backend B, class T, class W>
MatrixView<const T> as_format_takes(B& backend, MatrixView<const T> x, const WeightView<W>& weights,
                                    bool backward, Matrix<T>& room) {
  if constexpr (kIsInteger<W>) {
    if (!x.empty()) {
      room = Matrix<T>(backend, x.rows, x.columns);
      run(backend, ops::RoundToIntegers<T, W>{x, weights, backward, room.view()});
      return room.view();
    }
  }
  return x;
}

/// Whether a plain product can be a Gemm, on a backend that has chosen its weights' type for that.
template <class B, class T, class W>
inline constexpr bool kIsGemm =
    std::is_same_v<T, W>&& std::is_same_v<W, weight_type_of<B>>&& packing_of<B, W>() == Packing{};

template <class W>
MatrixView<const W> row_major(const WeightView<W>& weights) {
  require(weights.packing == Packing{}, "these weights were packed for another backend");
  return {weights.data, weights.rows, weights.columns, weights.columns};
}

/// Calls `f(some rows as floats, the first of them)` until it has had all the weights.
template <Backend B, class W, class F>
void for_each_widened(B& backend, const WeightView<W>& weights, const F& f) {
  constexpr Index kRows = 4096;
  constexpr Packing kPacking = packing_of<B, float>();
  for (Index first = 0; first < weights.rows; first += kRows) {
    const WeightView<W> part = weights.slice_rows(first, std::min(kRows, weights.rows - first));
    Buffer<float> wide(backend,
                       kPacking.padded_rows(part.rows) * kPacking.padded_columns(part.columns));
    run(backend, ops::Widen<W>{part, kPacking, view(wide)});
    f(WeightView<float>{wide.data(), part.rows, part.columns, kPacking}, first);
  }
}

}  // namespace cohort::detail

namespace cohort::ops {

/// out [tokens, outputs] = x [tokens, inputs] · weightsᵀ, and then LoraUp of the `terms`. An
/// override can add each term while that part of the output is in cache.
template <class T, class W>
struct Matmul {
  static constexpr const char* name = "Matmul";
  static constexpr unsigned kFeatures = detail::when(!PlainFormat<W>, kWeightFormat);

  /// A backend with a layout of its own does not inherit its base's product.
  template <class B, class Base>
  static constexpr bool kSuitsBoth = packing_of<B, W>() == packing_of<Base, W>();

  MatrixView<const T> x{};
  WeightView<W> weights{};
  MatrixView<T> out{};
  Arithmetic arithmetic = Arithmetic::full;
  std::span<const LoraSegment<T>> terms{};  ///< each one's `out` is whole rows of this `out`

  unsigned features() const {
    return detail::when(arithmetic == Arithmetic::bf16, kBf16Arithmetic) |
           detail::when(!terms.empty(), kLoraTerms);
  }

  /// The row of `out` at which a term begins.
  Index first_row(const LoraSegment<T>& term) const {
    return (term.out.data - out.data) / std::max<Index>(out.row_stride, 1);
  }

  void check() const {
    detail::check_rows(name, "x", x, x.rows, weights.columns);
    detail::check_rows(name, "out", out, x.rows, weights.rows);
    for (const LoraSegment<T>& term : terms) {
      term.check(name);
      const Index first = first_row(term);
      require(first >= 0 && first + term.out.rows <= out.rows && term.out.data == out.row(first) &&
                  term.out.columns == out.columns && term.out.row_stride == out.row_stride,
              name, ": a term's out is not whole rows of the product's");
    }
  }

  template <Backend B>
  void generic(B& backend) const {
    if (!terms.empty()) {
      run(backend, Matmul{x, weights, out, arithmetic});
      run(backend, LoraUp<T>{terms});
    } else if (arithmetic == Arithmetic::bf16 && !x.empty()) {
      run(backend, Matmul{detail::rounded_to_bf16(backend, x).view(), weights, out});
    } else if constexpr (!PlainFormat<W>) {
      detail::Matrix<T> room;
      const MatrixView<const T> left = detail::as_format_takes(backend, x, weights, false, room);
      detail::for_each_widened(backend, weights, [&](WeightView<float> part, Index first) {
        run(backend, Matmul<T, float>{left, part, out.slice_columns(first, part.rows)});
      });
    } else if constexpr (detail::kIsGemm<B, T, W>) {
      run(backend, Gemm<T>{x, detail::row_major(weights).transposed(), out});
    } else if (size() > 0) {
      backend.for_each(size(), Matmul{x, weights, out});
    }
  }

  Index size() const { return out.rows * out.columns; }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / out.columns;
    const Index output = i % out.columns;
    T sum = 0;
    for (Index input = 0; input < x.columns; ++input) {
      sum = detail::multiply_add<T>(x(row, input), weights(output, input), sum);
    }
    out(row, output) = sum;
  }
};

/// d_x [tokens, inputs] = d_out [tokens, outputs] · weights, added to `d_x` with `accumulate`.
template <class T, class W>
struct MatmulBackward {
  static constexpr const char* name = "MatmulBackward";
  static constexpr unsigned kFeatures = Matmul<T, W>::kFeatures;

  template <class B, class Base>
  static constexpr bool kSuitsBoth = Matmul<T, W>::template kSuitsBoth<B, Base>;

  MatrixView<const T> d_out{};
  WeightView<W> weights{};
  MatrixView<T> d_x{};
  bool accumulate = false;
  Arithmetic arithmetic = Arithmetic::full;

  unsigned features() const {
    return detail::when(arithmetic == Arithmetic::bf16, kBf16Arithmetic);
  }

  void check() const {
    detail::check_rows(name, "d_out", d_out, d_out.rows, weights.rows);
    detail::check_rows(name, "d_x", d_x, d_out.rows, weights.columns);
  }

  template <Backend B>
  void generic(B& backend) const {
    if (arithmetic == Arithmetic::bf16 && !d_out.empty()) {
      run(backend,
          MatmulBackward{detail::rounded_to_bf16(backend, d_out).view(), weights, d_x, accumulate});
    } else if constexpr (!PlainFormat<W>) {
      detail::Matrix<T> room;
      const MatrixView<const T> left = detail::as_format_takes(backend, d_out, weights, true, room);
      detail::for_each_widened(backend, weights, [&](WeightView<float> part, Index first) {
        run(backend, MatmulBackward<T, float>{left.slice_columns(first, part.rows), part, d_x,
                                              accumulate || first > 0});
      });
    } else if constexpr (detail::kIsGemm<B, T, W>) {
      run(backend, Gemm<T>{d_out, detail::row_major(weights), d_x, accumulate});
    } else if (size() > 0) {
      backend.for_each(size(), *this);
    }
  }

  Index size() const { return d_x.rows * d_x.columns; }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / d_x.columns;
    const Index input = i % d_x.columns;
    T sum = accumulate ? d_x(row, input) : 0;
    for (Index output = 0; output < d_out.columns; ++output) {
      sum = detail::multiply_add<T>(d_out(row, output), weights(output, input), sum);
    }
    d_x(row, input) = sum;
  }
};

}  // namespace cohort::ops
