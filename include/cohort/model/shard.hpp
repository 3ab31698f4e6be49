// What one rank holds of a model under tensor parallelism (Shoeybi et al., 2019).
//
// A rank has some outputs of a part's first linear maps, and the matching inputs of its last one,
// whose results the ranks add up. Embeddings, norms and the head are whole on every rank.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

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

/// Some rows and columns of a tensor. A vector is one column, and with more than two axes all but
/// the last count the rows.
struct TensorPart {
  Stretch rows{};
  Stretch columns{};
};

inline TensorPart whole_tensor(const std::vector<Index>& shape) {
  const Index columns = shape.size() > 1 ? shape.back() : 1;
  const Index size = std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies());
  return {{0, columns == 0 ? 0 : size / columns}, {0, columns}};
}

}  // namespace cohort::detail
