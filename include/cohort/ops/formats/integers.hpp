// The formats whose products are sums of integers, which are exact in any order.
//
// A weight is an integer times its row's scale. Activations are rounded to integers too, with a
// scale for each block of 64 along the summed axis. Backward reads the same weights: it multiplies
// the gradient by the rows' scales before it rounds that.
//
// With 8 bits, one outlier would cost its block most of its precision. So each whole block of
// inputs is first mixed by a Hadamard matrix H, as in QuaRot (Ashkboos et al., 2024). It is
// scaled so that H·H = I. The weights are stored as w·H, and (x·H) · (w·H) = x · w.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "cohort/ops/formats/nibbles.hpp"
#include "cohort/ops/weights.hpp"

namespace cohort {

/// Weights of 16, 8 or 4 bits. Those of 4 bits unpack to those of 8, and multiply as they do.
template <int kBits>
struct Integers {
  /// The integer plus `kBias`. x86 multiplies unsigned bytes by signed ones.
  using Stored = std::conditional_t<kBits == 16, std::int16_t, std::uint8_t>;

  static constexpr int kWeightBits = kBits;
  static constexpr Index kBlock = 64;
  static constexpr int kBias = kBits == 16 ? 0 : 128;
  static constexpr bool kMixed = kBits < 16;

  /// A block's sum of products fits in 32 bits.
  static constexpr int kLargestWeight = kBits == 16 ? 4095 : kBits == 8 ? 127 : 120;
  static constexpr int kLargestActivation = kBits == 16 ? 8191 : 127;

  /// On every backend. A word of 32 bits holds what one lane of a dot product takes.
  static constexpr Packing kPacking{.panel = 16, .depth = 4 / sizeof(Stored)};
};

template <class W>
inline constexpr bool kIsInteger = false;

template <int kBits>
inline constexpr bool kIsInteger<Integers<kBits>> = true;

namespace detail {

/// values = values · H, for 64 of them.
template <class T>
COHORT_HOST_DEVICE void mix_block(T* values) {
  for (int apart = 1; apart < 64; apart *= 2) {
    for (int first = 0; first < 64; first += 2 * apart) {
      for (int i = first; i < first + apart; ++i) {
        const T other = values[i + apart];
        values[i + apart] = values[i] - other;
        values[i] += other;
      }
    }
  }
  for (int i = 0; i < 64; ++i) {
    values[i] /= 8;
  }
}

/// Magnitudes sort as their bits do, and there a NaN is the largest. So it reaches the scale, and
/// shows in the results. The floor keeps a scale's inverse finite.
inline constexpr std::int32_t kLeastMagnitude = 27 << 23;  // 2⁻¹⁰⁰

COHORT_HOST_DEVICE inline float largest_magnitude(const float* values, Index count) {
  std::int32_t largest = kLeastMagnitude;
  for (Index i = 0; i < count; ++i) {
    const std::int32_t bits = bit_cast<std::int32_t>(values[i]) & 0x7FFFFFFF;
    largest = bits > largest ? bits : largest;
  }
  return bit_cast<float>(largest);
}

}  // namespace detail

template <int kBits>
struct WeightView<Integers<kBits>> {
  using Format = Integers<kBits>;
  using Stored = typename Format::Stored;
  static constexpr Index kBlock = Format::kBlock;

  WeightView<Stored> values{};       ///< padded to whole blocks; with 4 bits, two in a byte
  WeightView<std::uint8_t> grids{};  ///< with 4 bits: see nibbles.hpp
  const float* scales = nullptr;     ///< by row, padded to whole panels
  Index rows = 0;
  Index columns = 0;

  COHORT_HOST_DEVICE bool is_mixed(Index first) const {
    return Format::kMixed && first + kBlock <= columns;
  }

  /// The weights of the block that begins at column `first`.
  COHORT_HOST_DEVICE void read_block(Index row, Index first, float* out) const {
    for (Index i = 0; i < kBlock; ++i) {
      out[i] = stored(row, first + i) - Format::kBias;
    }
    if (is_mixed(first)) {
      detail::mix_block(out);
    }
    for (Index i = 0; i < kBlock; ++i) {
      out[i] *= scales[row];
    }
  }

  /// Slow: it reads a whole block.
  COHORT_HOST_DEVICE float operator()(Index row, Index column) const {
    float block[kBlock];
    read_block(row, round_down(column, kBlock), block);
    return block[column % kBlock];
  }

  /// `first` is a multiple of `kPacking.panel`.
  WeightView slice_rows(Index first, Index count) const {
    return {values.slice_rows(first, count), grids.slice_rows(first, count), scales + first, count,
            columns};
  }

  /// Quantises a row-major matrix in host memory. `to.each_row(rows, f)` calls `f(row)`, and
  /// `to.pack(part, its columns, packing)` puts a part into the backend's memory.
  template <class From, class Packer>
  static WeightView encode(const std::vector<From>& weights, Index columns, Packer& to) {
    const Index rows = std::ssize(weights) / columns;
    const Index padded = round_up(columns, kBlock);
    const Index width = kBits == 4 ? padded / 2 : padded;
    const Index grid_width = kBits == 4 ? padded / detail::kGridWeights : 0;
    std::vector<Stored> values(rows * width);
    std::vector<std::uint8_t> grids(rows * grid_width);
    std::vector<float> scales(rows);
    to.each_row(rows, [&](Index row) {
      std::vector<float> own(padded);
      std::copy_n(weights.begin() + row * columns, columns, own.begin());
      scales[row] = to_units(own, columns);
      if constexpr (kBits == 4) {
        detail::encode_nibbles(own, &values[row * width], &grids[row * grid_width]);
      } else {
        std::ranges::transform(own, &values[row * width], [](float units) {
          return static_cast<Stored>(static_cast<int>(units + std::copysign(0.5F, units)) +
                                     Format::kBias);
        });
      }
    });
    constexpr Packing kPacking = Format::kPacking;
    return {to.pack(values, width, kPacking),
            kBits == 4 ? to.pack(grids, grid_width, kPacking) : WeightView<std::uint8_t>{},
            to.pack(scales, 1, Packing{.panel = kPacking.panel}).data, rows, columns};
  }

 private:
  COHORT_HOST_DEVICE float stored(Index row, Index column) const {
    if constexpr (kBits == 4) {
      return static_cast<float>(detail::read_nibble(values, grids, row, column));
    } else {
      return values(row, column);
    }
  }

  // Mixes a row, and divides it by its scale, which it returns.
  static float to_units(std::vector<float>& row, Index columns) {
    for (Index first = 0; Format::kMixed && first + kBlock <= columns; first += kBlock) {
      detail::mix_block(&row[first]);
    }
    const float scale =
        detail::largest_magnitude(row.data(), std::ssize(row)) / Format::kLargestWeight;
    if (!std::isfinite(scale)) {
      std::ranges::fill(row, 0);
      return scale;
    }
    for (float& weight : row) {
      weight /= scale;
    }
    return scale;
  }
};

namespace ops {

/// out = what an integer product takes x for: forward's input, or with `backward` its gradient.
template <class T, class W>
struct RoundToIntegers {
  static constexpr const char* name = "RoundToIntegers";
  static constexpr Index kBlock = W::kBlock;
  MatrixView<const T> x{};
  WeightView<W> weights{};
  bool backward = false;
  MatrixView<T> out{};

  void check() const { detail::check_rows(name, "out", out, x.rows, x.columns); }
  Index size() const { return x.rows * divide_up(x.columns, kBlock); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i % x.rows;
    const Index first = i / x.rows * kBlock;
    const Index count = x.columns - first < kBlock ? x.columns - first : kBlock;
    const bool mixed = !backward && weights.is_mixed(first);
    float block[kBlock] = {};
    for (Index j = 0; j < count; ++j) {
      block[j] = static_cast<float>(x(row, first + j)) * (backward ? weights.scales[first + j] : 1);
    }
    if (mixed) {
      detail::mix_block(block);
    }
    const float largest = detail::largest_magnitude(block, count);
    for (float& value : block) {
      value = std::rint(value * (W::kLargestActivation / largest));
    }
    if (mixed) {
      detail::mix_block(block);
    }
    for (Index j = 0; j < count; ++j) {
      const float divisor = backward ? weights.scales[first + j] : 1;
      out(row, first + j) = block[j] * (largest / W::kLargestActivation) / divisor;
    }
  }
};

}  // namespace ops
}  // namespace cohort
