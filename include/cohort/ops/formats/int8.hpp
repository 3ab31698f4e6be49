// The format of weights in 8 bits.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "cohort/ops/weights.hpp"

namespace cohort {

/// Each weight is an 8-bit integer times the scale of its block of 32 inputs, as in llama.cpp's
/// Q8_0. That product is exact in float.
struct Int8Blocks {
  static constexpr Index kBlock = 32;
  static constexpr Packing kPacking{.panel = 16};  ///< of both parts, on every backend
};

template <>
struct WeightView<Int8Blocks> {
  WeightView<std::int8_t> values{};  ///< padded to whole blocks
  WeightView<f16> scales{};
  Index rows = 0;
  Index columns = 0;

  COHORT_HOST_DEVICE float operator()(Index row, Index column) const {
    return values(row, column) * scales(row, column / Int8Blocks::kBlock);
  }

  /// `first` is a multiple of `kPacking.panel`.
  WeightView slice_rows(Index first, Index count) const {
    return {values.slice_rows(first, count), scales.slice_rows(first, count), count, columns};
  }

  /// Quantises a row-major matrix in host memory; a block's largest weight becomes ±127.
  /// `pack(part, its columns, packing)` puts each part into the backend's memory.
  template <class From, class Pack>
  static WeightView encode(const std::vector<From>& weights, Index columns, const Pack& pack) {
    constexpr Index kBlock = Int8Blocks::kBlock;
    const Index rows = std::ssize(weights) / columns;
    const Index blocks = divide_up(columns, kBlock);  // in a row
    std::vector<f16> scales(rows * blocks);
    std::vector<std::int8_t> values(scales.size() * kBlock);
    for (Index block = 0; block < std::ssize(scales); ++block) {
      const Index column = block % blocks * kBlock;
      const View<const From> own = view(weights).slice(block / blocks * columns + column,
                                                       std::min(kBlock, columns - column));
      float largest = 0;
      for (const From value : own) {  // a NaN spoils its block, and so shows in the results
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
    return {pack(values, blocks * kBlock, Int8Blocks::kPacking),
            pack(scales, blocks, Int8Blocks::kPacking), rows, columns};
  }
};

}  // namespace cohort
