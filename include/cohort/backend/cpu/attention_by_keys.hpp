// Attention for rows that decode, shared out by keys and not by rows or heads.
//
// What the rows see is cut into pieces, none of which passes the end of a chain. Rows that share a
// piece, as a group does its prompt, take it in one product. Decoding waits for memory, so a piece
// is taken for all its heads at once, while the next one is fetched. The chains' sums are added in
// order, as a tile adds them, so the results have the same bits.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "cohort/backend/cpu/attention_tiles.hpp"

namespace cohort::detail {

template <class K>
class AttentionByKeys {
 public:
  /// For these rows of an op whose head size is whole vectors.
  AttentionByKeys(Tuned tuned, const ops::Attention<float, K>& op, std::span<const Index> rows)
      : workers_(tuned.workers),
        kernels_(tuned.kernels),
        op_(op),
        in_(op.in),
        rows_(rows),
        group_(in_.group_size()),
        lines_(std::ssize(rows) * in_.heads()) {
    Index longest = 0;
    for (const Index row : rows) {
      const KeyRange own = seen_by(in_, row);
      const bool alike = !seen_.empty() && seen_.back().first == own.first;
      common_.push_back(alike ? first_missing(seen_.back(), own) : own.first);
      seen_.push_back(own);
      longest = std::max(longest, own.end - origin_of(own));
    }
    const Index width = round_up(longest, kLanes) | kLanes;  // no power of two
    const Index size = in_.head_size;
    const Index chains = divide_up(longest, kChain);
    memory_ = workers_.allocate(lines_ * (width + chains * size + 1) * sizeof(float));
    weights_ = {static_cast<float*>(memory_.data()), lines_, width, width};
    parts_ = {weights_.row(lines_), chains * lines_, size, size};
    sums_ = parts_.row(parts_.rows);
  }

  void run() {
    for_each_piece(in_.keys, kLanes, [&](auto&&... given) { score(given...); });
    for_each_line([&](Index line, Index i, Index head) {
      const Index first = round_down(seen_[i].first, kLanes);
      sums_[line] = exponentiate(kernels_, op_, rows_[i], head,
                                 weights_.row(line) + first - origin_of(seen_[i]), first,
                                 round_up(seen_[i].end, kLanes));
    });
    for_each_piece(in_.values, kChain, [&](auto&&... given) { weigh(given...); });
    for_each_line([&](Index line, Index i, Index head) {
      for (Index chain = 1; origin_of(seen_[i]) + chain * kChain < seen_[i].end; ++chain) {
        kernels_.add_row(parts_.row(chain * lines_ + line), parts_.columns, parts_.row(line));
      }
      kernels_.scale_row(parts_.row(line), parts_.columns, 1 / sums_[line],
                         in_.head_of(op_.out, rows_[i], head));
    });
  }

 private:
  struct Piece {
    Share rows;  // among `rows_`
    KeyRange keys;
  };

  // The position of a row's first column of weights.
  static Index origin_of(const KeyRange& keys) { return round_down(keys.first, kChain); }

  // Lines go by key head, then by row, then by query head.
  Index line_of(Index key_head, Index i) const {
    return (key_head * std::ssize(rows_) + i) * group_;
  }

  // Pieces are cut only at multiples of `unit`.
  std::vector<Piece> cut(Index unit) const {
    std::vector<Piece> pieces;
    std::vector<Index> open;  // those of the row before, in order
    for (Index i = 0; i < std::ssize(rows_); ++i) {
      const Index shared = std::max(round_down(common_[i], unit), seen_[i].first);
      while (!open.empty() &&
             (shared == seen_[i].first || pieces[open.back()].keys.first >= shared)) {
        open.pop_back();
      }
      if (!open.empty() && pieces[open.back()].keys.end > shared) {
        Piece rest = pieces[open.back()];
        pieces[open.back()].keys.end = rest.keys.first = shared;
        pieces.push_back(rest);
      }
      for (const Index piece : open) {
        ++pieces[piece].rows.end;
      }
      for (Index first = shared; first < seen_[i].end; first = pieces.back().keys.end) {
        open.push_back(std::ssize(pieces));
        pieces.push_back(
            {{i, i + 1},
             {seen_[i].slots, first, std::min(seen_[i].end, round_up(first + 1, kChain))}});
      }
    }
    return pieces;
  }

  // Calls `f(piece, key head, its rows of the cache, scratch)`. They begin and end with a vector.
  template <class F>
  void for_each_piece(MatrixView<const K> cache, Index unit, const F& f) const {
    const std::vector<Piece> pieces = cut(unit);
    const Index key_heads = in_.key_heads();
    const Index size = in_.head_size;
    std::vector<Index> work{0};  // before each piece; a key costs as much to fetch as 8 lines take
    for (const Piece& piece : pieces) {
      work.push_back(work.back() + piece.keys.size() * (8 + piece.rows.size() * group_));
    }
    const Index total = work.back() * key_heads;
    const Index tasks = std::min(std::ssize(pieces) * key_heads, workers_.tasks_for(total * size));
    const auto first_of = [&](Index task) {  // counted in heads of pieces
      const Index before = Share(total, tasks, task).first;
      const Index piece = std::ranges::upper_bound(work, before / key_heads) - work.begin() - 1;
      return task == tasks ? piece * key_heads
                           : piece * key_heads + (before - work[piece] * key_heads) /
                                                     (work[piece + 1] - work[piece]);
    };
    workers_.run(tasks, [&](Index task, Scratch& scratch) {
      const Share own(first_of(task), first_of(task + 1));
      const Index end = divide_up(own.end, key_heads);
      const K* rows[kChain];
      std::vector<const K*> ahead(kChain * key_heads);
      Index later = 0;  // the piece that is being fetched, and how many of its keys have been
      Index fetched = 0;
      for (Index index = own.first / key_heads; index < end; ++index) {
        const KeyRange& keys = pieces[index].keys;
        const Index first = round_down(keys.first, kLanes);
        const Index count = round_up(keys.end, kLanes) - first;
        if (later <= index) {
          later = index + 1;
          fetched = 0;
        }
        for (Index i = 0; i < count; ++i) {
          rows[i] = cache.row(keys.slots[std::clamp(first + i, keys.first, keys.end - 1)]);
          const K* row = rows[i];
          if (later < end) {
            const KeyRange& wanted = pieces[later].keys;
            row = cache.row(wanted.slots[wanted.first + fetched]);
            fetched = fetched + 1 < wanted.size() ? fetched + 1 : (++later, 0);
          }
          for (Index head = 0; head < key_heads; ++head) {
            ahead[i * key_heads + head] = row + head * size;
          }
        }
        const Share heads = own.within(index * key_heads, key_heads);
        for (Index head = heads.first; head < heads.end; ++head) {
          f(pieces[index], head, ListedRows<K>{rows, &ahead[head * count], head * size}, scratch);
        }
      }
    });
  }

  // Calls `f(line, its row among rows_, its query head)`.
  template <class F>
  void for_each_line(const F& f) const {
    const Index heads = in_.heads();
    workers_.share(lines_, 1 + 2048 / weights_.columns, [&](Share share) {
      for (Index j = share.first; j < share.end; ++j) {
        f(line_of(j % heads / group_, j / heads) + j % group_, j / heads, j % heads);
      }
    });
  }

  MatrixView<float> weights_of(const Piece& piece, Index key_head, Index first, Index end) const {
    return weights_.slice_rows(line_of(key_head, piece.rows.first), piece.rows.size() * group_)
        .slice_columns(first - origin_of(seen_[piece.rows.first]), end - first);
  }

  void score(const Piece& piece, Index key_head, ListedRows<K> keys, Scratch& scratch) const {
    const Index size = in_.head_size;
    const MatrixView<float> out = weights_of(piece, key_head, round_down(piece.keys.first, kLanes),
                                             round_up(piece.keys.end, kLanes));
    const MatrixView<float> queries = scratch.matrix(1, out.rows, size);
    for (Index i = 0; i < piece.rows.size(); ++i) {
      std::copy_n(in_.head_of(in_.queries, rows_[piece.rows.first + i], key_head * group_),
                  group_ * size, queries.row(i * group_));
    }
    const MatrixView<float> panels = scratch.matrix(0, 4, size * kLanes + kLanes);
    for (Index first = 0; first < out.columns; first += panels.rows * kLanes) {
      const Index count = std::min(panels.rows * kLanes, out.columns - first);
      for (Index i = 0; i < count; i += kLanes) {
        cache_kernels<K>(kernels_).turn(keys.from(first + i), size, panels.row(i / kLanes));
      }
      kernels_.multiply(
          {queries, {panels.data, kLanes, panels.row_stride}, out.slice_columns(first, count)});
    }
  }

  void weigh(const Piece& piece, Index key_head, ListedRows<K> values, Scratch&) const {
    const MatrixView<float> weights = weights_of(piece, key_head, piece.keys.first, piece.keys.end);
    const Index chain = (piece.keys.first - origin_of(seen_[piece.rows.first])) / kChain;
    cache_kernels<K>(kernels_).weigh(
        weights, values.from(piece.keys.first % kLanes),
        parts_.slice_rows(chain * lines_ + line_of(key_head, piece.rows.first), weights.rows));
  }

  Workers& workers_;
  const KernelTable& kernels_;
  const ops::Attention<float, K>& op_;
  const ops::AttentionInput<float, K>& in_;
  std::span<const Index> rows_;
  Index group_;
  Index lines_;
  std::vector<KeyRange> seen_;
  std::vector<Index> common_;  // the position from which a row's keys differ from the last row's
  Allocation memory_;
  MatrixView<float> weights_;
  MatrixView<float> parts_;  // [chains · lines, head size]
  float* sums_ = nullptr;
};

}  // namespace cohort::detail
