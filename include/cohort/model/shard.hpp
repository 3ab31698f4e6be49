// The part of each block that one rank holds under tensor parallelism (Shoeybi et al., 2019).
//
// A rank has some attention heads and some MLP columns. So it has some outputs of the query, key,
// value, gate and up maps, and some inputs of the output and down maps, whose results the ranks add
// up. Embeddings, norms and the head are whole on every rank.
#pragma once

#include <algorithm>

#include "cohort/model/config.hpp"

namespace cohort::detail {

struct Stretch {
  Index first = 0;
  Index count = 0;

  Index end() const { return first + count; }
  Stretch operator*(Index factor) const { return {first * factor, count * factor}; }
};

/// Piece `index` of `total` things, cut as evenly as can be.
inline Stretch even_piece(Index total, Index pieces, Index index) {
  const Index size = total / pieces;
  const Index longer = total % pieces;
  return {index * size + std::min(index, longer), size + (index < longer ? 1 : 0)};
}

/// Some rows and columns of a tensor. A vector is one column.
struct TensorPart {
  Stretch rows{};
  Stretch columns{};
};

inline bool splits_inputs(Linear linear) {
  return linear == Linear::output || linear == Linear::down;
}

struct Shard {
  Index rank = 0;
  Index ranks = 1;
  Stretch heads{};
  Stretch key_heads{};
  Stretch columns{};  // of the MLP

  /// With more ranks than key heads, several hold the same one, each with some of its queries.
  explicit Shard(const ModelConfig& config, Index own = 0, Index all = 1) : rank(own), ranks(all) {
    require(ranks <= std::min(config.heads, config.intermediate), "tensor parallel: a model with ",
            config.heads, " attention heads and ", config.intermediate,
            " MLP columns cannot be split over ", ranks, " ranks");
    const Index group = config.heads / config.key_heads;
    if (ranks <= config.key_heads) {
      key_heads = even_piece(config.key_heads, ranks, rank);
      heads = key_heads * group;
    } else {
      key_heads = {0, 1};
      while (even_piece(ranks, config.key_heads, key_heads.first).end() <= rank) {
        ++key_heads.first;
      }
      const Stretch holders = even_piece(ranks, config.key_heads, key_heads.first);
      heads = even_piece(group, holders.count, rank - holders.first);
      heads.first += key_heads.first * group;
    }
    constexpr Index kAligned = 16;  // kernels like whole vectors
    const bool aligned =
        config.intermediate % kAligned == 0 && config.intermediate >= kAligned * ranks;
    const Index unit = aligned ? kAligned : 1;
    columns = even_piece(config.intermediate / unit, ranks, rank) * unit;
  }

  /// This rank's part of a weight matrix, whose rows are its outputs.
  TensorPart part(const ModelConfig& config, Linear linear) const {
    const Stretch hidden{0, config.hidden};
    switch (linear) {
      case Linear::query:
        return {heads * config.head_size, hidden};
      case Linear::key:
      case Linear::value:
        return {key_heads * config.head_size, hidden};
      case Linear::output:
        return {hidden, heads * config.head_size};
      case Linear::gate:
      case Linear::up:
        return {columns, hidden};
      case Linear::down:
        return {hidden, columns};
      case Linear::head:
        break;
    }
    return {{0, config.vocabulary}, hidden};
  }
};

}  // namespace cohort::detail
