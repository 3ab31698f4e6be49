// A frozen matrix, in the form that the model's mode asks for and the layout its backend wants.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "cohort/core/buffer.hpp"
#include "cohort/model/config.hpp"
#include "cohort/ops/project.hpp"

namespace cohort::detail {

/// Copies share their memory, which is how a head is tied to the embeddings.
class Frozen {
 public:
  Frozen() = default;

  /// Packs a row-major matrix in host memory. The mode chooses a format and an arithmetic.
  template <Backend B, class W>
  Frozen(B& backend, const std::vector<W>& values, Index columns, ModelMode mode) {
    if (mode == ModelMode::int8) {
      weights_ = WeightView<Int8Blocks>::encode(
          values, columns, [&](const auto&... part) { return pack(backend, part...); });
      arithmetic_ = prefers_bf16<B> ? ops::Arithmetic::bf16 : ops::Arithmetic::full;
    } else if (mode == ModelMode::bf16) {
      weights_ = pack(backend, as_bf16(values), columns, packing_of<B, bf16>());
      arithmetic_ = ops::Arithmetic::bf16;
    } else {
      weights_ = pack(backend, values, columns, packing_of<B, W>());
    }
  }

  const ops::AnyWeights& weights() const { return weights_; }
  ops::Arithmetic arithmetic() const { return arithmetic_; }

  /// out = x · weightsᵀ for the outputs from `first` on, plus the adapters' terms.
  template <Backend B, class T>
  void multiply(B& backend, MatrixView<const T> x, MatrixView<T> out, Index first,
                std::span<const ops::LoraSegment<T>> terms) const {
    visit([&]<class W>(const WeightView<W>& weights) {
      run(backend,
          ops::Matmul<T, W>{x, weights.slice_rows(first, out.columns), out, arithmetic_, terms});
    });
  }

  /// d_x = d_out · weights for the outputs from `first` on.
  template <Backend B, class T>
  void multiply_backward(B& backend, MatrixView<const T> d_out, MatrixView<T> d_x, Index first,
                         bool accumulate) const {
    visit([&]<class W>(const WeightView<W>& weights) {
      run(backend, ops::MatmulBackward<T, W>{d_out, weights.slice_rows(first, d_out.columns), d_x,
                                             accumulate, arithmetic_});
    });
  }

  /// Copies the rows that the tokens name into `out`.
  template <Backend B, class T>
  void look_up(B& backend, View<const Token> tokens, MatrixView<T> out) const {
    if (!tokens.empty()) {
      visit([&]<class W>(const WeightView<W>& weights) {
        run(backend, ops::Embed<T, W>{weights, tokens, out});
      });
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

  std::vector<std::shared_ptr<const void>> memory_;
  ops::AnyWeights weights_;
  ops::Arithmetic arithmetic_ = ops::Arithmetic::full;
};

}  // namespace cohort::detail
