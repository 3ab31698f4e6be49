// Frozen weights in shared memory, as they are stored, and their way from there to the lanes.
#pragma once

#include <cstring>
#include <type_traits>

#include "cohort/backend/cuda/patch.hpp"
#include "cohort/ops/formats/blocks.hpp"
#include "cohort/ops/formats/mxfp4.hpp"

namespace cohort::detail::gpu {

inline constexpr int kProductThreads = 4 * kLanes;

/// Rows are padded with zeros, so that each is whole words.
inline constexpr Packing kPacking{.depth = 8};

/// Rows of whole words in the device's memory, with no gaps.
struct WordRows {
  const Words* data;
  int rows;
  int words;
};

/// Starts the copy of kRows × kWords words into a tile, with zeros for those beyond `from`.
template <int kWords, class Thread, int kRows, int kStride>
COHORT_DEVICE void stage_words(Thread thread, Words (&to)[kRows][kStride], const WordRows& from,
                               int first_row, int first_word) {
  constexpr int kAtOnce = kProductThreads / kWords;
  const int row = thread.id() / kWords;
  const int word = thread.id() % kWords;
  const int rows = first_word + word < from.words ? from.rows - first_row - row : 0;
  const Words* next = from.data + (Index{first_row + row} * from.words + (first_word + word));
  COHORT_UNROLL
  for (int i = 0; i < kRows; i += kAtOnce, next += kAtOnce * from.words) {
    if (kRows % kAtOnce == 0 || row + i < kRows) {
      thread.copy_async(&to[row + i][word], next, i < rows);
    }
  }
}

/// Value `i` of the words.
template <class E>
COHORT_DEVICE E element(const Words* words, int i) {
#if defined(__CUDA_ARCH__)
  return reinterpret_cast<const E*>(words)[i];
#else
  E value;
  std::memcpy(&value, reinterpret_cast<const char*>(words) + i * sizeof(E), sizeof(E));
  return value;
#endif
}

/// Where a matrix lies. A block reads this once, and keeps it in registers.
struct WeightWords {
  WordRows values;
  WordRows scales;
};

/// A row for each panel of the matrix.
template <class W>
COHORT_DEVICE WordRows words_of(const WeightView<W>& part) {
  const Index panel = part.packing.panel;
  return {reinterpret_cast<const Words*>(part.data), static_cast<int>(divide_up(part.rows, panel)),
          static_cast<int>(part.packing.padded_columns(part.columns) * panel * sizeof(W) /
                           sizeof(Words))};
}

template <class W>
COHORT_DEVICE WeightWords locate(const WeightView<W>& weights) {
  if constexpr (PlainFormat<W>) {
    return {words_of(weights), {}};
  } else {
    return {words_of(weights.values), words_of(weights.scales)};
  }
}

/// kOutputs × kInputs weights of a plain format.
template <class W, int kOutputs, int kInputs>
struct WeightTile {
  static constexpr int kEach = sizeof(Words) / sizeof(W);
  Tile<kOutputs, kInputs * 8 / kEach> tile;

  template <class Thread>
  COHORT_DEVICE void stage(Thread thread, const WeightWords& weights, int output, int input) {
    stage_words<kInputs / kEach>(thread, tile.words, weights.values, output, input / kEach);
  }

  COHORT_DEVICE float operator()(int output, int input) const {
    return element<W>(tile.words[output], input);
  }
};

/// A word has one byte for each of a panel's 16 outputs, and two words have a block's scales.
template <int kBits, int kOutputs, int kInputs>
struct WeightTile<Blocks<kBits>, kOutputs, kInputs> {
  using Format = Blocks<kBits>;
  static constexpr int kPanel = Format::kPacking.panel;
  static constexpr int kBlock = Format::kBlock;
  static constexpr int kInByte = Format::kInByte;
  static_assert(kPanel == sizeof(Words) && kInputs % kBlock == 0);

  Words values[kOutputs / kPanel][kInputs / kInByte];
  Words scales[kOutputs / kPanel][2 * kInputs / kBlock];

  template <class Thread>
  COHORT_DEVICE void stage(Thread thread, const WeightWords& weights, int output, int input) {
    stage_words<kInputs / kInByte>(thread, values, weights.values, output / kPanel,
                                   input / kInByte);
    stage_words<2 * kInputs / kBlock>(thread, scales, weights.scales, output / kPanel,
                                      2 * input / kBlock);
  }

  COHORT_DEVICE float operator()(int output, int input) const {
    const int byte =
        element<std::uint8_t>(&values[output / kPanel][input / kInByte], output % kPanel);
    return Format::integer(byte, input) *
           element<f16>(&scales[output / kPanel][input / kBlock * 2], output % kPanel);
  }
};

/// Four words have eight codes for each of a panel's 16 outputs, and one has a block's scales.
template <int kOutputs, int kInputs>
struct WeightTile<Mxfp4, kOutputs, kInputs> {
  static constexpr int kPanel = sizeof(Words);
  static constexpr int kBlock = Mxfp4::kBlock;

  Words values[kOutputs / kPanel][kInputs / 2];
  Words scales[kOutputs / kPanel][kInputs / kBlock];

  template <class Thread>
  COHORT_DEVICE void stage(Thread thread, const WeightWords& weights, int output, int input) {
    stage_words<kInputs / 2>(thread, values, weights.values, output / kPanel, input / 2);
    stage_words<kInputs / kBlock>(thread, scales, weights.scales, output / kPanel, input / kBlock);
  }

  COHORT_DEVICE float operator()(int output, int input) const {
    const auto codes =
        element<std::uint32_t>(&values[output / kPanel][input / 8 * 4], output % kPanel);
    return Mxfp4::value(codes >> input % 8 * 4) *
           Mxfp4::scale(
               element<std::uint8_t>(&scales[output / kPanel][input / kBlock], output % kPanel));
  }
};

/// Whether each weight of a format is exactly a bf16, and so has no low term.
template <class W>
inline constexpr bool kFitsBf16 = std::is_same_v<W, bf16> || std::is_same_v<W, Mxfp4>;

/// The right factor for 16 steps of the sum and 16 columns of the result. Forward sums over inputs,
/// and backward over outputs. Weights that are not stored as bf16 get their terms in registers.
template <bool kForward, class Thread, class W, int kOutputs, int kInputs>
COHORT_DEVICE Terms weight_terms(Thread thread, const WeightTile<W, kOutputs, kInputs>& weights,
                                 int step, int column) {
  if constexpr (!std::is_same_v<W, bf16>) {
    return terms_of(right_patch(thread, [&](int k, int j) {
      return kForward ? weights(column + j, step + k) : weights(step + k, column + j);
    }));
  } else if constexpr (kForward) {
    return {weights.tile.transposed_right(thread, column, step), {}};
  } else {
    return {weights.tile.right(thread, step, column), {}};
  }
}

}  // namespace cohort::detail::gpu
