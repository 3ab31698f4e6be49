// A frozen matrix, in the form that the model's mode asks for and the layout its backend wants.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/core/buffer.hpp"
#include "cohort/core/in_place.hpp"
#include "cohort/model/config.hpp"
#include "cohort/ops/grouped.hpp"
#include "cohort/ops/project.hpp"

namespace cohort::detail {

struct EncodeRow {
  static constexpr const char* name = "EncodeRow";
  const std::function<void(Index)>* encode;

  void operator()(Index row) const { (*encode)(row); }
};

/// Puts the parts of a matrix into a backend's memory.
template <Backend B>
struct Packer {
  B& backend;
  std::vector<std::shared_ptr<const void>>& memory;

  /// The rows are in host memory, so only a backend of the host lends its threads.
  template <class F>
  void each_row(Index rows, const F& f) {
    if constexpr (std::is_same_v<typename B::space, Host>) {
      const std::function<void(Index)> encode = f;
      backend.for_each(rows, EncodeRow{&encode});
    } else {
      InPlace().for_each(rows, f);
    }
  }

  template <class W>
  WeightView<W> pack(const std::vector<W>& values, Index columns, Packing packing) {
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
    memory.push_back(packed);
    return {packed->data(), rows, columns, packing};
  }
};

/// Copies share their memory, which is how a head is tied to the embeddings.
class Frozen {
 public:
  Frozen() = default;

  /// Packs a row-major matrix in host memory. The mode chooses an arithmetic, and a format unless
  /// that is to be `mxfp4`.
  template <Backend B, class W>
  Frozen(B& backend, const std::vector<W>& values, Index columns, ModelMode mode,
         bool mxfp4 = false) {
    constexpr bool kGpu = prefers_bf16<B>;
    Packer<B> to{backend, memory_};
    if (mxfp4) {
      weights_ = WeightView<Mxfp4>::encode(values, columns, to);
    } else if (mode == ModelMode::int8) {
      weights_ =
          WeightView<std::conditional_t<kGpu, Blocks<8>, Integers<8>>>::encode(values, columns, to);
    } else if (mode == ModelMode::int4) {
      weights_ =
          WeightView<std::conditional_t<kGpu, Blocks<4>, Integers<4>>>::encode(values, columns, to);
    } else if (mode == ModelMode::int16 && !kGpu) {
      weights_ = WeightView<Integers<16>>::encode(values, columns, to);
    } else if (mode == ModelMode::bf16) {
      weights_ = pack_plain(to, converted<bf16>(values), columns);
    } else {
      weights_ = pack_plain(to, values, columns);
    }
    const bool rounds =
        mode == ModelMode::bf16 || (kGpu && (mode == ModelMode::int8 || mode == ModelMode::int4));
    arithmetic_ = rounds ? ops::Arithmetic::bf16 : ops::Arithmetic::full;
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
  // With no copy, if they have that type.
  template <class To, class W>
  static decltype(auto) converted(const std::vector<W>& values) {
    if constexpr (std::is_same_v<To, W>) {
      return values;
    } else {
      std::vector<To> rounded(values.size());
      std::ranges::transform(values, rounded.begin(), [](W value) { return nearest<To>(value); });
      return rounded;
    }
  }

  template <Backend B, class W>
  static ops::AnyWeights pack_plain(Packer<B>& to, const std::vector<W>& values, Index columns) {
    using Kept = std::conditional_t<std::is_void_v<weight_type_of<B>>, W, weight_type_of<B>>;
    static_assert(PlainFormat<Kept>, "a backend's weight_type must be bf16, f16 or float");
    return to.pack(converted<Kept>(values), columns, packing_of<B, Kept>());
  }

  template <class F>
  void visit(const F& f) const {
    std::visit(f, weights_);
  }

  std::vector<std::shared_ptr<const void>> memory_;
  ops::AnyWeights weights_;
  ops::Arithmetic arithmetic_ = ops::Arithmetic::full;
};

/// A matrix for each expert, with a list of them in the backend's memory.
class FrozenStack {
 public:
  FrozenStack() = default;

  /// They have one shape and one format.
  template <Backend B>
  FrozenStack(B& backend, std::vector<Frozen> matrices) : matrices_(std::move(matrices)) {
    const auto list = [&]<class W>(const WeightView<W>&) {
      std::vector<WeightView<W>> views;
      views.reserve(matrices_.size());
      for (const Frozen& matrix : matrices_) {
        views.push_back(std::get<WeightView<W>>(matrix.weights()));
      }
      const std::span<const std::byte> bytes = std::as_bytes(std::span(views));
      list_ = upload(backend, bytes);
    };
    std::visit(list, matrices_[0].weights());
  }

  /// Each group's rows times its matrix, as Frozen's `multiply` or `multiply_backward`.
  template <Backend B, class T>
  void multiply(B& backend, View<const ops::RowGroup> groups, MatrixView<const T> x,
                MatrixView<T> out, bool backward) const {
    const auto with = [&]<class W>(const WeightView<W>&) {
      const View<const WeightView<W>> list(reinterpret_cast<const WeightView<W>*>(list_.data()),
                                           std::ssize(matrices_));
      run(backend,
          ops::GroupedMatmul<T, W>{groups, list, x, out, matrices_[0].arithmetic(), backward});
    };
    std::visit(with, matrices_[0].weights());
  }

 private:
  std::vector<Frozen> matrices_;
  Buffer<std::byte> list_;
};

}  // namespace cohort::detail
