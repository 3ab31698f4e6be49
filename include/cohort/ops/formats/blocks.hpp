// The formats of 8 and 4 bits for a backend that multiplies in floating point, as a GPU does.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "cohort/ops/weights.hpp"

namespace cohort {

/// Each weight is an integer times the scale of its block of 32 inputs, as in llama.cpp's Q8_0 and
/// Q4_0. That product is exact in float.
template <int kBits>
struct Blocks {
  static constexpr Index kBlock = 32;
  static constexpr int kInByte = 8 / kBits;        ///< the first of two is the low half
  static constexpr Packing kPacking{.panel = 16};  ///< of both parts, on every backend

  /// The integer of a column, from its byte.
  COHORT_HOST_DEVICE static float integer(int byte, int column) {
    return static_cast<float>((byte >> (column % kInByte * kBits) & ((1 << kBits) - 1)) - kBias);
  }

  static constexpr int kBias = 1 << (kBits - 1);
};

template <int kBits>
struct WeightView<Blocks<kBits>> {
  using Format = Blocks<kBits>;

  WeightView<std::uint8_t> values{};  ///< padded to whole blocks
  WeightView<f16> scales{};
  Index rows = 0;
  Index columns = 0;

  COHORT_HOST_DEVICE float operator()(Index row, Index column) const {
    const auto byte = static_cast<int>(values(row, column / Format::kInByte));
    return Format::integer(byte, static_cast<int>(column)) * scales(row, column / Format::kBlock);
  }

  /// `first` is a multiple of `kPacking.panel`.
  WeightView slice_rows(Index first, Index count) const {
    return {values.slice_rows(first, count), scales.slice_rows(first, count), count, columns};
  }

  /// Quantises a row-major matrix in host memory, with a `Packer` as in integers.hpp.
  template <class From, class Packer>
  static WeightView encode(const std::vector<From>& weights, Index columns, Packer& to) {
    constexpr Index kBlock = Format::kBlock;
    constexpr Index kBytes = kBlock / Format::kInByte;
    const Index rows = std::ssize(weights) / columns;
    const Index blocks = divide_up(columns, kBlock);  // in a row
    std::vector<f16> scales(rows * blocks);
    std::vector<std::uint8_t> values(scales.size() * kBytes);
    to.each_row(rows, [&](Index row) {
      for (Index first = 0, block = row * blocks; first < columns; first += kBlock, ++block) {
        float own[kBlock] = {};
        std::copy_n(&weights[row * columns + first], std::min(kBlock, columns - first), own);
        scales[block] = scale_for(own);
        for (Index i = 0; i < kBlock; ++i) {
          const int stored = static_cast<int>(nearest(own[i], scales[block])) + Format::kBias;
          values[block * kBytes + i / Format::kInByte] |= stored << (i % Format::kInByte * kBits);
        }
      }
    });
    return {to.pack(values, blocks * kBytes, Format::kPacking),
            to.pack(scales, blocks, Format::kPacking), rows, columns};
  }

 private:
  static float nearest(float weight, float scale) {
    return scale != 0 && std::isfinite(scale)
               ? std::rint(std::clamp<float>(weight / scale, -Format::kBias, Format::kBias - 1))
               : 0;
  }

  // The largest weight becomes ±127. With 4 bits it becomes −8, and the scale is then fitted to the
  // integers by least squares. A NaN spoils its block, and so shows in the results.
  static f16 scale_for(const float (&block)[Format::kBlock]) {
    float largest = 0;
    for (const float weight : block) {
      largest = std::isnan(weight) || std::abs(weight) > std::abs(largest) ? weight : largest;
    }
    if (kBits == 8 || largest == 0 || !std::isfinite(largest)) {
      return f16::nearest(std::abs(largest) / 127);
    }
    double products = 0;
    double squares = 0;
    for (const float weight : block) {
      const double integer = nearest(weight, largest / -8);
      products += integer * weight;
      squares += integer * integer;
    }
    return f16::nearest(static_cast<float>(products / std::max(squares, 1.0)));
  }
};

}  // namespace cohort
