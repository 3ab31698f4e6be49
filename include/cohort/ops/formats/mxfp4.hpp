// MXFP4, the 4-bit format of the Open Compute Project's microscaling specification.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "cohort/ops/weights.hpp"

namespace cohort {

/// A weight is ±0, 0.5, 1, 1.5, 2, 3, 4 or 6, times a power of two for each 32 inputs. So it is a
/// bf16, and takes 4.25 bits.
struct Mxfp4 {
  static constexpr Index kBlock = 32;

  /// On every backend. A byte has two codes, the first in its low half, and so a word has eight.
  static constexpr Packing kCodePacking{.panel = 16, .depth = 4};
  static constexpr Packing kScalePacking{.panel = 16};

  /// A code is a sign, two bits of exponent and one of fraction.
  COHORT_HOST_DEVICE static float value(std::uint32_t code) {
    const std::uint32_t size = code & 7;
    return detail::bit_cast<float>((size < 2 ? size * (126U << 23) : (size + 252) << 22) |
                                   (code & 8) << 28);
  }

  /// 2 to the power of byte − 127. The least is taken as 0, and 255 is not a number.
  COHORT_HOST_DEVICE static float scale(std::uint32_t byte) {
    return detail::bit_cast<float>(byte << 23);
  }
};

template <>
struct WeightView<Mxfp4> {
  WeightView<std::uint8_t> values{};  ///< padded to whole blocks
  WeightView<std::uint8_t> scales{};
  Index rows = 0;
  Index columns = 0;

  COHORT_HOST_DEVICE float operator()(Index row, Index column) const {
    const auto byte = static_cast<std::uint32_t>(values(row, column / 2));
    return Mxfp4::value(byte >> (column % 2 * 4)) *
           Mxfp4::scale(static_cast<std::uint32_t>(scales(row, column / Mxfp4::kBlock)));
  }

  /// `first` is a multiple of a panel.
  WeightView slice_rows(Index first, Index count) const {
    return {values.slice_rows(first, count), scales.slice_rows(first, count), count, columns};
  }

  /// Quantises a row-major matrix in host memory, with a `Packer` as in integers.hpp. Each block
  /// gets the least scale that holds it, so weights that came from this format are kept exactly.
  template <class From, class Packer>
  static WeightView encode(const std::vector<From>& weights, Index columns, Packer& to) {
    constexpr Index kBlock = Mxfp4::kBlock;
    const Index rows = std::ssize(weights) / columns;
    const Index blocks = divide_up(columns, kBlock);  // in a row
    std::vector<std::uint8_t> scales(rows * blocks);
    std::vector<std::uint8_t> codes(scales.size() * kBlock / 2);
    to.each_row(rows, [&](Index row) {
      for (Index first = 0, block = row * blocks; first < columns; first += kBlock, ++block) {
        float own[kBlock] = {};
        std::copy_n(&weights[row * columns + first], std::min(kBlock, columns - first), own);
        scales[block] = encode_block(own, &codes[block * kBlock / 2]);
      }
    });
    return {to.pack(codes, blocks * kBlock / 2, Mxfp4::kCodePacking),
            to.pack(scales, blocks, Mxfp4::kScalePacking), rows, columns};
  }

 private:
  static std::uint8_t encode_block(const float (&block)[Mxfp4::kBlock], std::uint8_t* codes) {
    std::int32_t largest = 0;  // magnitudes sort as their bits do
    for (const float weight : block) {
      largest = std::max(largest, detail::bit_cast<std::int32_t>(weight) & 0x7FFFFFFF);
    }
    // 6 is 1.5 · 2², so a larger fraction needs the next exponent.
    const int exponent = (largest >> 23) + ((largest & 0x7FFFFF) > 0x400000 ? 1 : 0);
    const int byte = largest >> 23 == 255 ? 255 : std::max(exponent - 2, 1);
    const float inverse = 1 / Mxfp4::scale(byte);
    int each[Mxfp4::kBlock];
    for (Index i = 0; i < Mxfp4::kBlock; ++i) {
      const float size = std::abs(block[i]) * inverse;
      each[i] = block[i] < 0 ? 8 : 0;
      for (const float edge : {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5.0F}) {
        each[i] += size > edge ? 1 : 0;
      }
    }
    for (Index i = 0; i < Mxfp4::kBlock; i += 2) {
      codes[i / 2] = static_cast<std::uint8_t>(each[i] | each[i + 1] << 4);
    }
    return static_cast<std::uint8_t>(byte);
  }
};

}  // namespace cohort
