// The way of queries, keys and values from their projections to attention: a norm for each head,
// RoPE, and the cache. It is one op so that a GPU can make it in one launch.
#pragma once

#include <span>

#include "cohort/ops/rms_norm.hpp"
#include "cohort/ops/rope.hpp"
#include "cohort/ops/rows.hpp"

namespace cohort::ops {

/// The queries, the keys or the values. Each step is left out where its view is empty.
template <class T, class K = bf16>
struct Heads {
  MatrixView<const T> x{};  ///< [tokens, heads · head size], with no gaps between its rows
  View<const T> norm{};     ///< [head size]
  T epsilon = 0;
  MatrixView<const T> rotations{};  ///< as in Rope
  MatrixView<T> out{};              ///< as `x`; without a norm it must be `x`
  MatrixView<T> cache{};            ///< its rows at `slots` receive `out`
  MatrixView<K> rounded_cache{};    ///< the same, rounded to bf16 or f16
};

/// The list is in host memory.
template <class T, class K = bf16>
struct PrepareHeads {
  static constexpr const char* name = "PrepareHeads";

  /// As for Project.
  template <class B, class Base>
  static constexpr bool kSuitsBoth = false;

  std::span<const Heads<T, K>> kinds{};
  Index head_size = 0;
  View<const Index> slots{};

  void check() const {
    for (const Heads<T, K>& heads : kinds) {
      const MatrixView<const T> x = heads.x;
      require(head_size > 0 && x.columns % head_size == 0, name, ": a width of ", x.columns,
              " is not whole heads of size ", head_size);
      detail::check_rows(name, "x", x, heads.out.rows, x.row_stride);
      detail::check_rows(name, "out", heads.out, x.rows, heads.out.row_stride);
      detail::check_shape(name, "out", heads.out, x.rows, x.columns);
      detail::check_size(name, "norm", heads.norm, heads.norm.empty() ? 0 : head_size);
      require(!heads.norm.empty() || heads.out.data == x.data, name,
              ": without a norm, out must be x");
      for_each_step(heads, [](const auto& step) { step.check(); });
    }
  }

  template <Backend B>
  void generic(B& backend) const {
    for (const Heads<T, K>& heads : kinds) {
      for_each_step(heads, [&](const auto& step) { run(backend, step); });
    }
  }

 private:
  template <class F>
  void for_each_step(const Heads<T, K>& heads, const F& f) const {
    if (!heads.norm.empty()) {
      const Index count = heads.x.rows * heads.x.columns / head_size;
      f(RmsNorm<T>{{heads.x.data, count, head_size, head_size},
                   heads.norm,
                   heads.epsilon,
                   {heads.out.data, count, head_size, head_size}});
    }
    if (!heads.rotations.empty()) {
      f(Rope<T>{heads.out, heads.rotations, false, head_size});
    }
    if (!heads.cache.empty()) {
      f(ScatterRows<T>{heads.out, slots, heads.cache});
    }
    if (!heads.rounded_cache.empty()) {
      detail::check_size(name, "slots", slots, heads.x.rows);
      f(RoundRows<T, K>{heads.out, slots, heads.rounded_cache});
    }
  }
};

}  // namespace cohort::ops
