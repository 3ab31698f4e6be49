// Several linear maps of one input, with all that comes just before and after their products.
//
// The generic form is a list of simpler ops, and a backend need override only those. It is one op
// so that a GPU can make it in two launches.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "cohort/ops/formats/blocks.hpp"
#include "cohort/ops/formats/mxfp4.hpp"
#include "cohort/ops/matmul.hpp"
#include "cohort/ops/rms_norm.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort::ops {

/// Frozen weights in one of the formats that a model can have.
using AnyWeights =
    std::variant<WeightView<bf16>, WeightView<f16>, WeightView<float>, WeightView<Integers<16>>,
                 WeightView<Integers<8>>, WeightView<Integers<4>>, WeightView<Blocks<8>>,
                 WeightView<Blocks<4>>, WeightView<Mxfp4>>;

/// `x` itself; or with `norm` its RmsNorm; or with `up` their Swiglu, in which `x` is the gate.
template <class T>
struct LinearInput {
  MatrixView<const T> x{};
  View<const T> norm{};
  T epsilon = 0;
  MatrixView<const T> up{};
  Activation activation = Activation::silu;

  /// `room` may be needed to hold them.
  template <Backend B>
  MatrixView<const T> values(B& backend, detail::Matrix<T>& room) const {
    if (norm.empty() && up.empty()) {
      return x;
    }
    room = detail::Matrix<T>(backend, x.rows, x.columns);
    const Index size = room.flat().size();
    if (up.empty()) {
      run(backend, RmsNorm<T>{x, norm, epsilon, room.view()});
    } else {
      run(backend, Swiglu<T>{{x.data, size}, {up.data, size}, room.flat(), activation});
    }
    return room.view();
  }
};

/// An adapter on the rows from `first` on, as many as `inner` has.
template <class T>
struct LoraBranch {
  Index first = 0;
  MatrixView<const T> a{};  ///< [inputs, rank]
  MatrixView<const T> b{};  ///< [rank, outputs]
  T scale = 1;
  MatrixView<T> inner{};  ///< receives scale · input · a
};

/// out = input · weightsᵀ + inner · b + bias + addend. The last two may be empty.
template <class T>
struct LinearMap {
  AnyWeights weights{};
  Arithmetic arithmetic = Arithmetic::full;
  std::span<const LoraBranch<T>> branches{};  ///< no two have a row in common
  View<const T> bias{};
  MatrixView<const T> addend{};
  MatrixView<T> out{};
};

/// The lists are in host memory. An override must give `inner` the bits that LoraDown gives it from
/// the result of RmsNorm or Swiglu, since backward may take it from either.
template <class T>
struct Project {
  static constexpr const char* name = "Project";

  /// A backend that replaces some of its base's ops must get the calls that this makes to them.
  template <class B, class Base>
  static constexpr bool kSuitsBoth = false;

  LinearInput<T> input{};
  std::span<const LinearMap<T>> maps{};

  void check() const {
    const MatrixView<const T> x = input.x;
    detail::check_rows(name, "x", x, x.rows, input.norm.empty() ? x.columns : input.norm.size());
    if (!input.up.empty()) {
      detail::check_rows(name, "up", input.up, x.rows, x.columns);
      require(input.norm.empty() && x.row_stride == x.columns && input.up.row_stride == x.columns,
              name, ": a gated input takes no norm, and its rows must have no gaps between them");
    }
    for (const LinearMap<T>& map : maps) {
      check_map(map);
    }
  }

  template <Backend B>
  void generic(B& backend) const {
    detail::Matrix<T> room;
    const MatrixView<const T> x = input.values(backend, room);
    for (const LinearMap<T>& map : maps) {
      std::vector<LoraSegment<T>> down;
      std::vector<LoraSegment<T>> up;
      for (const auto& [first, a, b, scale, inner] : map.branches) {
        down.push_back({x.slice_rows(first, inner.rows), a, inner, scale});
        up.push_back({inner, b, map.out.slice_rows(first, inner.rows)});
      }
      run(backend, LoraDown<T>{down});
      const auto multiply = [&]<class W>(const WeightView<W>& weights) {
        run(backend, Matmul<T, W>{x, weights, map.out, map.arithmetic, up});
      };
      std::visit(multiply, map.weights);
      if (!map.bias.empty()) {
        run(backend, Add<T>{map.out, {map.bias.data(), x.rows, map.bias.size(), 0}});
      }
      if (!map.addend.empty()) {
        run(backend, Add<T>{map.out, map.addend});
      }
    }
  }

 private:
  void check_map(const LinearMap<T>& map) const {
    const Index rows = input.x.rows;
    const Index outputs = map.out.columns;
    const auto check_weights = [&](const auto& weights) {
      detail::check_shape(name, "x", input.x, rows, weights.columns);
      detail::check_rows(name, "out", map.out, rows, weights.rows);
    };
    std::visit(check_weights, map.weights);
    detail::check_size(name, "bias", map.bias, map.bias.empty() ? 0 : outputs);
    if (!map.addend.empty()) {
      detail::check_rows(name, "addend", map.addend, rows, outputs);
    }
    for (const auto& [first, a, b, scale, inner] : map.branches) {
      require(first >= 0 && first + inner.rows <= rows, name, ": a branch has the rows ", first,
              " to ", first + inner.rows, " of ", rows);
      detail::check_rows(name, "a", a, input.x.columns, inner.columns);
      detail::check_rows(name, "b", b, inner.columns, outputs);
      detail::check_rows(name, "inner", inner, inner.rows, b.rows);
    }
  }
};

}  // namespace cohort::ops
