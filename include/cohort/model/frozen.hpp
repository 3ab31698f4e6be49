// A frozen matrix, in the form that the model's mode asks for and the layout its backend wants.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "cohort/core/buffer.hpp"
#include "cohort/model/config.hpp"
#include "cohort/ops/lora.hpp"
#include "cohort/ops/modes.hpp"

namespace cohort::detail {

/// Copies share their memory, which is how a head is tied to the embeddings.
class Frozen {
 public:
  Frozen() = default;

  /// Packs a row-major matrix in host memory.
  template <Backend B, class W>
  Frozen(B& backend, const std::vector<W>& values, Index columns, ModelMode mode) {
    if (mode == ModelMode::int8) {
      quantize(backend, values, columns);
    } else if (mode == ModelMode::bf16) {
      weights_ = RoundingWeights{pack(backend, as_bf16(values), columns, packing_of<B, bf16>())};
    } else {
      weights_ = pack(backend, values, columns, packing_of<B, W>());
    }
  }

  /// out = x · weightsᵀ for the outputs from `first` on, plus the adapters' terms.
  template <Backend B, class T>
  void multiply(B& backend, MatrixView<const T> x, MatrixView<T> out, Index first,
                std::span<const ops::LoraSegment<T>> terms) const {
    visit([&](const auto& weights) {
      auto product = forward_op(x, weights.slice_rows(first, out.columns), out);
      run(backend, ops::LoraMatmul<T, decltype(product)>{product, terms});
    });
  }

  /// d_x = d_out · weights for the outputs from `first` on.
  template <Backend B, class T>
  void multiply_backward(B& backend, MatrixView<const T> d_out, MatrixView<T> d_x, Index first,
                         bool accumulate) const {
    visit([&](const auto& weights) {
      run(backend, backward_op(d_out, weights.slice_rows(first, d_out.columns), d_x, accumulate));
    });
  }

  /// Copies the rows that the tokens name into `out`, which has no gaps.
  template <Backend B, class T>
  void look_up(B& backend, View<const Token> tokens, MatrixView<T> out) const {
    if (!tokens.empty()) {
      visit([&](const auto& weights) { run(backend, look_up_op(weights, tokens, out)); });
    }
  }

 private:
  static const std::vector<bf16>& as_bf16(const std::vector<bf16>& values) { return values; }

  template <class W>
  static std::vector<bf16> as_bf16(const std::vector<W>& values) {
    std::vector<bf16> rounded(values.size());
    std::ranges::transform(values, rounded.begin(), bf16::nearest);
    return rounded;
  }

  template <class F>
  void visit(const F& f) const {
    std::visit(f, weights_);
  }

  template <class T, class W>
  static ops::Matmul<T, W> forward_op(MatrixView<const T> x, WeightView<W> weights,
                                      MatrixView<T> out) {
    return {x, weights, out};
  }

  template <class T, class Weights>
  static ops::ModeMatmul<T, Weights> forward_op(MatrixView<const T> x, Weights weights,
                                                MatrixView<T> out) {
    return {x, weights, out};
  }

  template <class T, class W>
  static ops::MatmulBackward<T, W> backward_op(MatrixView<const T> d_out, WeightView<W> weights,
                                               MatrixView<T> d_x, bool accumulate) {
    return {d_out, weights, d_x, accumulate};
  }

  template <class T, class Weights>
  static ops::ModeMatmulBackward<T, Weights> backward_op(MatrixView<const T> d_out, Weights weights,
                                                         MatrixView<T> d_x, bool accumulate) {
    return {d_out, weights, d_x, accumulate};
  }

  template <class T, class W>
  static ops::Embed<T, W> look_up_op(WeightView<W> weights, View<const Token> tokens,
                                     MatrixView<T> out) {
    return {weights, tokens, out};
  }

  template <class T>
  static ops::Dequantize<T> look_up_op(QuantizedWeights weights, View<const Token> tokens,
                                       MatrixView<T> out) {
    return {weights, tokens, {}, {out.data, out.rows * out.columns}};
  }

  template <Backend B, class W>
  WeightView<W> pack(B& backend, const std::vector<W>& values, Index columns, Packing packing) {
    const Index rows = std::ssize(values) / columns;
    const auto packed = std::make_shared<Buffer<W>>(
        backend, packing.padded_rows(rows) * packing.padded_columns(columns));
    Buffer<W> staged;
    View<const W> from = view(values);
    if constexpr (!std::is_same_v<typename B::space, Host>) {
      staged = upload(backend, values);
      from = view(staged);
    }
    run(backend, ops::Pack<W>{as_matrix(from, columns), packing, view(*packed)});
    memory_.push_back(packed);
    return {packed->data(), rows, columns, packing};
  }

  template <Backend B, class W>
  void quantize(B& backend, const std::vector<W>& values, Index columns) {
    const QuantizedRows rows(values, columns);
    constexpr Packing kPacking = QuantizedWeights::kPacking;
    weights_ = QuantizedWeights{
        pack(backend, rows.values, rows.blocks * QuantizedWeights::kBlock, kPacking),
        pack(backend, rows.scales, rows.blocks, kPacking), std::ssize(values) / columns, columns};
  }

  std::vector<std::shared_ptr<const void>> memory_;
  std::variant<WeightView<bf16>, WeightView<f16>, WeightView<float>, RoundingWeights,
               QuantizedWeights>
      weights_;
};

}  // namespace cohort::detail
