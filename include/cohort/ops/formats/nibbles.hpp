// Stores bytes in 4 bits: each 16 of them lie on a grid of 16 evenly spaced values.
//
// A grid is one byte, which makes 4.5 bits a weight. Its low half is the step less 1, and its high
// half is the start over 8. Of 8 weights, the first four are the low halves of four bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cohort/ops/weights.hpp"

namespace cohort::detail {

inline constexpr Index kGridWeights = 16;

/// start + step · nibble, which is at most 255.
COHORT_HOST_DEVICE inline int read_nibble(const WeightView<std::uint8_t>& nibbles,
                                          const WeightView<std::uint8_t>& grids, Index row,
                                          Index column) {
  const auto both = static_cast<int>(nibbles(row, column / 8 * 4 + column % 4));
  const auto grid = static_cast<int>(grids(row, column / kGridWeights));
  return (grid >> 4) * 8 + ((grid & 15) + 1) * (both >> (column & 4) & 15);
}

/// A few grids near the one that just covers some values. The arithmetic is exact, so that no
/// compiler's rounding can choose another.
class GridSearch {
 public:
  explicit GridSearch(const float* values) {
    const auto [lowest, highest] = std::minmax_element(values, values + kGridWeights);
    for (int i = 0; i < kGrids; ++i) {
      const int start = std::min(static_cast<int>(*lowest) / 8 + i % 2, 15) * 8;
      const int step = std::clamp((static_cast<int>(*highest) - start) / 15 + i / 2 - 1, 1, 16);
      starts_[i] = static_cast<float>(start);
      steps_[i] = static_cast<float>(step);
      inverses_[i] = 1 / steps_[i];
      tops_[i] = std::min(15.0F, (255 - starts_[i]) * inverses_[i]);
    }
    float errors[kGrids] = {};
    for (const float value : View<const float>(values, kGridWeights)) {
      for (int i = 0; i < kGrids; ++i) {
        const float error = value - starts_[i] - steps_[i] * static_cast<float>(nibble(value, i));
        errors[i] += error * error;
      }
    }
    best_ = std::ranges::min_element(errors) - errors;
  }

  std::uint8_t grid() const {
    return static_cast<std::uint8_t>(2 * starts_[best_] + steps_[best_] - 1);
  }
  int nibble(float value) const { return nibble(value, best_); }

 private:
  static constexpr int kGrids = 8;

  int nibble(float value, Index i) const {
    const float place = (value - starts_[i] + steps_[i] / 2) * inverses_[i];
    const float above = place > 0 ? place : 0;
    return static_cast<int>(above < tops_[i] ? above : tops_[i]);
  }

  float starts_[kGrids];
  float steps_[kGrids];
  float inverses_[kGrids];
  float tops_[kGrids];
  Index best_;
};

/// Encodes 128 plus each of the `units`, which lie within ±120. It changes them.
inline void encode_nibbles(std::vector<float>& units, std::uint8_t* nibbles, std::uint8_t* grids) {
  for (float& value : units) {  // to the nearest eighth
    value = static_cast<float>(static_cast<int>(8 * value + 1024.5F)) / 8;
  }
  for (Index first = 0; first < std::ssize(units); first += kGridWeights) {
    const GridSearch search(&units[first]);
    *grids++ = search.grid();
    for (const Index i : {0, 1, 2, 3, 8, 9, 10, 11}) {
      *nibbles++ = static_cast<std::uint8_t>(search.nibble(units[first + i]) |
                                             search.nibble(units[first + i + 4]) << 4);
    }
  }
}

}  // namespace cohort::detail
