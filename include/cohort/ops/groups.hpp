// Sorts a batch's pairs of a token and an expert into one group of rows for each expert. It all
// happens in the backend's memory, so a GPU does not wait for the host.
#pragma once

#include "cohort/core/buffer.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// Consecutive rows. In a list, each group lies after the one before it.
struct RowGroup {
  Index first = 0;
  Index rows = 0;
};

/// Pairs count through `chosen`, and keep their order within a group. Those of experts that have no
/// group, since another rank has them, come last.
struct SortPairs {
  static constexpr const char* name = "SortPairs";
  static constexpr Index kChunk = 128;  // pairs

  View<const Index> chosen{};  ///< each pair's expert
  Index first_expert = 0;      ///< that of the first group
  View<RowGroup> groups{};
  View<Index> pairs{};    ///< by sorted row
  View<Index> tokens{};   ///< by sorted row
  View<Index> places{};   ///< each pair's sorted row
  View<Index> offsets{};  ///< each token's first pair, and then the number of pairs

  void check() const {
    detail::check_size(name, "pairs", pairs, chosen.size());
    detail::check_size(name, "tokens", tokens, chosen.size());
    detail::check_size(name, "places", places, chosen.size());
    require(offsets.size() > 1 && !chosen.empty() && chosen.size() % (offsets.size() - 1) == 0,
            name, ": ", chosen.size(), " pairs do not fit ", offsets.size(), " offsets");
  }

  template <Backend B>
  void generic(B& backend) const;

  struct Chunks;
};

// A row of `counts` is a group, and a column is a chunk. The last column is for the totals.
struct SortPairs::Chunks {
  static constexpr const char* name = "SortPairs";
  enum class Stage : Index { count, add_up, place };

  SortPairs op;
  MatrixView<Index> counts;
  Stage stage;

  COHORT_HOST_DEVICE void operator()(Index i) const {
    if (stage == Stage::add_up) {
      for (Index chunk = 0, total = 0; chunk < counts.columns; ++chunk) {
        const Index own = chunk + 1 < counts.columns ? counts(i, chunk) : 0;
        counts(i, chunk) = total;
        total += own;
      }
    } else if (stage == Stage::count) {
      Index count = 0;
      each_pair(i % counts.rows, i / counts.rows, [&](Index) { ++count; });
      counts(i % counts.rows, i / counts.rows) = count;
    } else {
      place(i % counts.rows, i / counts.rows);
    }
  }

 private:
  template <class F>
  COHORT_HOST_DEVICE void each_pair(Index group, Index chunk, const F& f) const {
    const Index end =
        (chunk + 1) * kChunk < op.chosen.size() ? (chunk + 1) * kChunk : op.chosen.size();
    for (Index pair = chunk * kChunk; pair < end; ++pair) {
      const Index own = op.chosen[pair] - op.first_expert;
      if ((own >= 0 && own < op.groups.size() ? own : op.groups.size()) == group) {
        f(pair);
      }
    }
  }

  COHORT_HOST_DEVICE void place(Index group, Index chunk) const {
    const Index totals = counts.columns - 1;
    if (chunk > 0 && counts(group, chunk) == counts(group, chunk + 1)) {
      return;
    }
    Index row = 0;
    for (Index earlier = 0; earlier < group; ++earlier) {
      row += counts(earlier, totals);
    }
    if (chunk == 0 && group < op.groups.size()) {
      op.groups[group] = {row, counts(group, totals)};
    }
    if (chunk == 0 && group == 0) {
      op.offsets[0] = 0;
    }
    row += counts(group, chunk);
    const Index each = op.chosen.size() / (op.offsets.size() - 1);
    each_pair(group, chunk, [&](Index pair) {
      op.pairs[row] = pair;
      op.tokens[row] = pair / each;
      op.places[pair] = row++;
      if (pair % each == 0) {
        op.offsets[pair / each + 1] = pair + each;
      }
    });
  }
};

template <Backend B>
void SortPairs::generic(B& backend) const {
  const Index chunks = divide_up(chosen.size(), kChunk);
  Buffer<Index> room(backend, (groups.size() + 1) * (chunks + 1));
  const MatrixView<Index> counts = as_matrix(view(room), chunks + 1);
  backend.for_each(counts.rows * chunks, Chunks{*this, counts, Chunks::Stage::count});
  backend.for_each(counts.rows, Chunks{*this, counts, Chunks::Stage::add_up});
  backend.for_each(counts.rows * chunks, Chunks{*this, counts, Chunks::Stage::place});
}

/// Each group's rows of some consecutive tokens, such as one adapter's.
struct NarrowGroups {
  static constexpr const char* name = "NarrowGroups";
  View<const RowGroup> groups{};
  View<const Index> tokens{};  ///< by sorted row
  RowGroup wanted{};           ///< of the tokens
  View<RowGroup> out{};

  void check() const { detail::check_size(name, "out", out, groups.size()); }
  Index size() const { return groups.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index first = first_from(groups[i], wanted.first);
    out[i] = {first, first_from(groups[i], wanted.first + wanted.rows) - first};
  }

 private:
  COHORT_HOST_DEVICE Index first_from(RowGroup group, Index token) const {
    Index low = group.first;
    for (Index high = low + group.rows; low < high;) {
      const Index middle = (low + high) / 2;
      tokens[middle] < token ? low = middle + 1 : high = middle;
    }
    return low;
  }
};

}  // namespace cohort::ops
