// The frozen products of a model's other modes: inputs rounded to bf16, and weights in 8 bits.
// Each is built from the plain products, so every backend has them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "cohort/core/buffer.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort {

/// bf16 weights whose products take their inputs rounded to bf16, and sum in float.
struct RoundingWeights : WeightView<bf16> {
  RoundingWeights slice_rows(Index first, Index count) const {
    return {WeightView<bf16>::slice_rows(first, count)};
  }
};

/// Weights that are each an 8-bit integer times the scale of their block of 32 inputs, as in
/// llama.cpp's Q8_0. That product is exact in float.
struct QuantizedWeights {
  static constexpr Index kBlock = 32;
  static constexpr Packing kPacking{.panel = 16};  ///< of both parts, on every backend

  WeightView<std::int8_t> values{};  ///< padded to whole blocks
  WeightView<f16> scales{};
  Index rows = 0;
  Index columns = 0;

  COHORT_HOST_DEVICE float operator()(Index row, Index column) const {
    return values(row, column) * scales(row, column / kBlock);
  }

  /// `first` is a multiple of `kPacking.panel`.
  QuantizedWeights slice_rows(Index first, Index count) const {
    return {values.slice_rows(first, count), scales.slice_rows(first, count), count, columns};
  }
};

namespace ops {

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

/// Row i of `out`, in the given layout, is row tokens[i] of the weights, or row i with no tokens.
template <class T>
struct Dequantize {
  static constexpr const char* name = "Dequantize";
  QuantizedWeights weights{};
  View<const Token> tokens{};
  Packing packing{};
  View<T> out{};

  void check() const { detail::check_size(name, "out", out, size()); }

  COHORT_HOST_DEVICE Index rows() const { return tokens.empty() ? weights.rows : tokens.size(); }
  Index size() const {
    return packing.padded_rows(rows()) * packing.padded_columns(weights.columns);
  }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / packing.padded_columns(weights.columns);
    const Index column = i % packing.padded_columns(weights.columns);
    const bool inside = row < rows() && column < weights.columns;
    out[packing.offset(row, column, weights.columns)] =
        inside ? weights(tokens.empty() ? row : tokens[row], column) : 0;
  }
};

}  // namespace ops

namespace detail {

/// The two parts of QuantizedWeights, row-major on the host. A block's largest weight becomes ±127.
struct QuantizedRows {
  Index blocks;  // in a row
  std::vector<std::int8_t> values;
  std::vector<f16> scales;

  template <class W>
  QuantizedRows(const std::vector<W>& weights, Index columns)
      : blocks(divide_up(columns, QuantizedWeights::kBlock)) {
    constexpr Index kBlock = QuantizedWeights::kBlock;
    scales.resize(std::ssize(weights) / columns * blocks);
    values.resize(scales.size() * kBlock);
    for (Index block = 0; block < std::ssize(scales); ++block) {
      const Index column = block % blocks * kBlock;
      const View<const W> own = view(weights).slice(block / blocks * columns + column,
                                                    std::min(kBlock, columns - column));
      float largest = 0;
      for (const W value : own) {  // a NaN spoils its block, and so shows in the results
        const auto weight = static_cast<float>(value);
        largest = std::isnan(weight) || std::abs(weight) > largest ? std::abs(weight) : largest;
      }
      scales[block] = f16::nearest(largest / 127);
      const float scale = scales[block];
      for (Index i = 0; i < own.size() && scale > 0 && std::isfinite(scale); ++i) {
        values[block * kBlock + i] = static_cast<std::int8_t>(
            std::rint(std::clamp(static_cast<float>(own[i]) / scale, -127.0F, 127.0F)));
      }
    }
  }
};

/// Calls `f(x, plain weights, first row)` for parts of the weights that together cover them.
template <Backend B, class T, class F>
void as_plain_product(B& backend, MatrixView<const T> x, RoundingWeights weights, const F& f) {
  Buffer<T> memory(backend, x.rows * x.columns);
  const MatrixView<T> rounded{memory.data(), x.rows, x.columns, x.columns};
  run(backend, ops::RoundToBf16<T>{x, rounded});
  f(MatrixView<const T>(rounded), WeightView<bf16>(weights), 0);
}

template <Backend B, class T, class F>
void as_plain_product(B& backend, MatrixView<const T> x, QuantizedWeights weights, const F& f) {
  constexpr Index kRows = 4096;
  constexpr Packing kPacking = packing_of<B, float>();
  for (Index first = 0; first < weights.rows; first += kRows) {
    const QuantizedWeights part = weights.slice_rows(first, std::min(kRows, weights.rows - first));
    Buffer<float> wide(backend,
                       kPacking.padded_rows(part.rows) * kPacking.padded_columns(part.columns));
    run(backend, ops::Dequantize<float>{part, {}, kPacking, view(wide)});
    f(x, WeightView<float>{wide.data(), part.rows, part.columns, kPacking}, first);
  }
}

}  // namespace detail

namespace ops {

/// Matmul, for RoundingWeights or QuantizedWeights.
template <class T, class Weights>
struct ModeMatmul {
  static constexpr const char* name = "ModeMatmul";
  MatrixView<const T> x{};
  Weights weights{};
  MatrixView<T> out{};

  void check() const {
    detail::check_rows(name, "x", x, x.rows, weights.columns);
    detail::check_rows(name, "out", out, x.rows, weights.rows);
  }

  template <Backend B>
  void generic(B& backend) const {
    detail::as_plain_product(
        backend, x, weights, [&]<class W>(MatrixView<const T> in, WeightView<W> part, Index first) {
          run(backend, Matmul<T, W>{in, part, out.slice_columns(first, part.rows)});
        });
  }
};

/// MatmulBackward, for RoundingWeights or QuantizedWeights.
template <class T, class Weights>
struct ModeMatmulBackward {
  static constexpr const char* name = "ModeMatmulBackward";
  MatrixView<const T> d_out{};
  Weights weights{};
  MatrixView<T> d_x{};
  bool accumulate = false;

  void check() const {
    detail::check_rows(name, "d_out", d_out, d_out.rows, weights.rows);
    detail::check_rows(name, "d_x", d_x, d_out.rows, weights.columns);
  }

  template <Backend B>
  void generic(B& backend) const {
    detail::as_plain_product(backend, d_out, weights,
                             [&]<class W>(MatrixView<const T> in, WeightView<W> part, Index first) {
                               run(backend,
                                   MatmulBackward<T, W>{in.slice_columns(first, part.rows), part,
                                                        d_x, accumulate || first > 0});
                             });
  }
};

}  // namespace ops
}  // namespace cohort
