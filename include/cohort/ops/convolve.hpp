// A short causal convolution of each channel, over a tree of tokens.
#pragma once

#include "cohort/core/backend.hpp"
#include "cohort/core/number.hpp"
#include "cohort/ops/state_walk.hpp"

namespace cohort::ops {

inline constexpr Index kMostTaps = 4;

/// out[t] = Σ taps[n − 1 − d] ∘ x[t − d], over the n taps from d = 0 on. The state is the last
/// n − 1 rows of x, the latest first. On a reversed walk, which adds the states of a span's
/// children, this is its own backward.
template <class T>
struct Convolve {
  static constexpr const char* name = "Convolve";
  StateWalk<T> walk{};
  MatrixView<const T> taps{};  ///< [n, channels]
  MatrixView<const T> x{};
  MatrixView<T> out{};

  void check() const {
    detail::check_range("Convolve: the number of taps", taps.rows, 1, kMostTaps);
    detail::check_rows(name, "taps", taps, taps.rows, x.columns);
    detail::check_rows(name, "x", x, out.rows, out.columns);
    detail::check_rows(name, "out", out, x.rows, x.columns);
  }

  /// First all rows as if they were one sequence, and then the start of each span again.
  template <Backend B>
  void generic(B& backend) const {
    if (x.rows > walk.lanes.values.size()) {
      backend.for_each(x.rows * x.columns, Rows{*this});
    }
    backend.for_each(walk.lanes.rows() * x.columns, Starts{*this});
  }

  struct Rows;
  struct Starts;
};

template <class T>
struct Convolve<T>::Rows {
  static constexpr const char* name = "Convolve";
  Convolve op;

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / op.x.columns;
    const Index channel = i % op.x.columns;
    T sum = 0;
    for (Index d = 0; d < op.taps.rows; ++d) {
      if (const Index from = op.walk.reversed ? row + d : row - d; from >= 0 && from < op.x.rows) {
        sum =
            detail::multiply_add(op.taps(op.taps.rows - 1 - d, channel), op.x(from, channel), sum);
      }
    }
    op.out(row, channel) = sum;
  }
};

template <class T>
struct Convolve<T>::Starts {
  static constexpr const char* name = "Convolve";
  Convolve op;

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index channel = i % op.x.columns;
    const Index held = op.taps.rows - 1;
    for (const StateSpan<T>& span : op.walk.lanes[i / op.x.columns]) {
      const auto input = [&](Index step) {
        return step >= 0 ? op.x(op.walk.row(span, step), channel)
                         : op.walk.start(span, (-1 - step) * op.x.columns + channel);
      };
      for (Index step = 0; step < span.rows && step <= held; ++step) {
        T sum = 0;
        for (Index d = 0; d <= held; ++d) {
          sum = detail::multiply_add(op.taps(held - d, channel), input(step - d), sum);
        }
        op.out(op.walk.row(span, step), channel) = sum;
      }
      for (Index d = held; d-- > 0;) {  // the oldest first, since `to` may be `from`
        op.walk.end(span, d * op.x.columns + channel, input(span.rows - 1 - d));
      }
    }
  }
};

}  // namespace cohort::ops
