// Rotary position embedding (Su et al., 2021), forward and backward.
#pragma once

#include "cohort/core/backend.hpp"
#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// Rotates the pairs (i, i + width / 2) among the first `width` values of each head of
/// x [tokens, heads · head size], in place. A row of `rotations` [tokens, width] holds the cosines,
/// then the sines. The inverse rotation is the backward.
template <class T>
struct Rope {
  static constexpr const char* name = "Rope";
  MatrixView<T> x{};
  MatrixView<const T> rotations{};
  bool inverse = false;
  Index head_size = 0;  ///< 0 for `width`, so that the whole head turns

  COHORT_HOST_DEVICE Index head_stride() const {
    return head_size > 0 ? head_size : rotations.columns;
  }
  unsigned features() const { return detail::when(head_size > rotations.columns, kPartialRope); }

  void check() const {
    const Index width = rotations.columns;
    require(width > 0 && width % 2 == 0 && (head_size == 0 || width <= head_size), name,
            ": the rotated width, ", width, ", must be even, positive and at most the head size");
    detail::check_rows(name, "x", x, rotations.rows, x.columns / head_stride() * head_stride());
    detail::check_rows(name, "rotations", rotations, x.rows, width);
  }

  Index size() const { return x.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const Index half = rotations.columns / 2;
    const T* cosines = rotations.row(row);
    const T sign = inverse ? -1 : 1;
    for (T* head = x.row(row); head != x.row(row) + x.columns; head += head_stride()) {
      for (Index i = 0; i < half; ++i) {
        const T sine = sign * cosines[half + i];
        const T first = head[i];
        const T second = head[half + i];
        head[i] = detail::multiply_add(first, cosines[i], -second * sine);
        head[half + i] = detail::multiply_add(second, cosines[i], first * sine);
      }
    }
  }
};

}  // namespace cohort::ops
