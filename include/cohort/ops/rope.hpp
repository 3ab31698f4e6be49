// Rotary position embedding (Su et al., 2021), forward and backward.
#pragma once

#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// Rotates the pairs (i, i + head_size / 2) of each head of x [tokens, heads · head_size] in
/// place. A row of `rotations` [tokens, head_size] holds the cosines, then the sines. The inverse
/// rotation is the backward.
template <class T>
struct Rope {
  static constexpr const char* name = "Rope";
  MatrixView<T> x{};
  MatrixView<const T> rotations{};
  bool inverse = false;

  void check() const {
    const Index head_size = rotations.columns;
    require(head_size > 0 && head_size % 2 == 0, name, ": the head size, ", head_size,
            ", must be even and positive");
    detail::check_rows(name, "x", x, rotations.rows, x.columns / head_size * head_size);
    detail::check_rows(name, "rotations", rotations, x.rows, head_size);
  }

  Index size() const { return x.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const Index half = rotations.columns / 2;
    const T* cosines = rotations.row(row);
    const T sign = inverse ? -1 : 1;
    for (T* head = x.row(row); head != x.row(row) + x.columns; head += 2 * half) {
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
