// How blocks share out groups of rows whose sizes only the device knows.
#pragma once

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/groups.hpp"

namespace cohort::detail::gpu {

/// A tile of rows that lies in one group. Group g has the tiles from first / size + g on, which
/// leaves room for all its rows, so the host can count tiles without reading the groups.
struct GroupTile {
  int group = 0;
  int first;
  int end;  // of the group; no later than `first`, if the tile is spare

  static Index count(Index rows, Index groups, int size) { return rows / size + groups; }

  COHORT_DEVICE GroupTile(View<const ops::RowGroup> groups, int size, int tile) {
    for (int high = static_cast<int>(groups.size()) - 1; group < high;) {
      const int middle = (group + high + 1) / 2;
      static_cast<int>(groups[middle].first) / size + middle <= tile ? group = middle
                                                                     : high = middle - 1;
    }
    const auto start = static_cast<int>(groups[group].first);
    const int own = tile - start / size - group;
    end = start + static_cast<int>(groups[group].rows);
    first = own < 0 ? end : start + own * size;
  }
};

}  // namespace cohort::detail::gpu
