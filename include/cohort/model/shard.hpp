// What one rank holds of a model under tensor parallelism (Shoeybi et al., 2019).
//
// A rank has some outputs of a part's first linear maps, and the matching inputs of its last one,
// whose results the ranks add up. Embeddings, norms and the head are whole on every rank.
#pragma once

#include <algorithm>

#include "cohort/core/error.hpp"

namespace cohort::detail {

struct Shard {
  Index rank = 0;
  Index ranks = 1;
};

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

/// A rank's share of an MLP's columns. Kernels like whole vectors, so it is those if it can be.
inline Stretch own_columns(Index all, Shard shard) {
  require(shard.ranks == 1 || shard.ranks <= all, "tensor parallel: a model with ", all,
          " MLP columns cannot be split over ", shard.ranks, " ranks");
  constexpr Index kAligned = 16;
  const Index unit = all % kAligned == 0 && all >= kAligned * shard.ranks ? kAligned : 1;
  return even_piece(all / unit, shard.ranks, shard.rank) * unit;
}

/// Some rows and columns of a tensor. A vector is one column.
struct TensorPart {
  Stretch rows{};
  Stretch columns{};
};

}  // namespace cohort::detail
