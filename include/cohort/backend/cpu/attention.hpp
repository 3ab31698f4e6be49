// Tuned attention, as small matrix products over tiles of queries.
//
// A tile holds a few consecutive rows, with a line for each query head that shares one key head.
// Its rows may belong to several sequences, and then take their common prefix in one product. The
// weights of the keys that a row does not see are zero, which leaves its chain as it would be
// alone. Keys keep their positions in vectors and chains, so a window only leaves some out.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "cohort/backend/cpu/attention_tiles.hpp"

namespace cohort::detail {

struct AttentionTile {
  static constexpr Index kLines = 24;

  Index end;     ///< one past its last row
  Index shared;  ///< the position at which its sequences' keys begin to differ; 0 for one sequence
};

/// The tile that begins at row `first`. It takes in further sequences whose windows begin with at
/// least a panel of that row's keys.
inline AttentionTile tile_at(const ops::AttentionInput<float>& in, Index first, Index limit) {
  limit = std::min(limit, first + divide_up(AttentionTile::kLines, in.group_size()));
  AttentionTile tile{std::min(limit, span_end(in, first)), 0};
  while (tile.end < limit) {
    const KeyRange next = seen_by(in, tile.end);
    const Index common = first_missing(seen_by(in, first), next);
    if (common - next.first < kLanes) {
      break;
    }
    tile = {std::min(limit, span_end(in, tile.end)),
            tile.shared == 0 ? common : std::min(tile.shared, common)};
  }
  return tile;
}

/// A share of the query rows, for one key head. It asks memory for what the `next` rows see.
class AttentionTask {
 public:
  AttentionTask(const KernelTable& kernels, const ops::Attention<float>& op, Index key_head,
                Share rows, Share next, Scratch& scratch)
      : kernels_(kernels),
        op_(op),
        in_(op.in),
        group_(in_.group_size()),
        first_head_(key_head * group_),
        rows_(rows),
        next_(next),
        scratch_(scratch),
        keys_(kernels, head_columns(in_, in_.keys, key_head), KeyOperand::Form::turned,
              most_visible(in_, rows.first, rows.end), scratch, 0),
        values_(kernels, head_columns(in_, in_.values, key_head), KeyOperand::Form::rows,
                most_visible(in_, rows.first, rows.end), scratch, 1) {}

  void run() {
    for (end_ = rows_.first; end_ < rows_.end;) {
      begin_tile();
      score();
      weigh();
      finish();
    }
  }

 private:
  void begin_tile() {
    first_ = end_;
    const AttentionTile tile = tile_at(in_, first_, rows_.end);
    end_ = tile.end;
    shared_ = tile.shared;
    origin_ = round_down(in_.before_window(first_), kLanes);
    const Index lines = (end_ - first_) * group_;
    lines_ = scratch_.matrix(2, lines, in_.head_size);
    weights_ = scratch_.matrix(3, lines, most_visible(in_, first_, end_) - origin_);
    sums_ = scratch_.matrix(4, 1, lines).data;
  }

  // Every line's weights for the keys at these positions.
  MatrixView<float> weights(Index first, Index end) const {
    return weights_.slice_columns(first - origin_, end - first);
  }

  // Calls `f(its first line, its lines, what its rows see)` for each sequence of the tile.
  template <class F>
  void for_each_sequence(const F& f) const {
    for (Index row = first_, end = 0; row < end_; row = end) {
      end = std::min(end_, span_end(in_, row));
      f((row - first_) * group_, (end - row) * group_, seen_by(in_, row, end - row));
    }
  }

  // Calls `f(line, row, head)`.
  template <class F>
  void for_each_line(Index first_line, Index lines, const F& f) const {
    for (Index line = first_line, row = first_ + line / group_; line < first_line + lines; ++row) {
      for (Index head = first_head_; head < first_head_ + group_; ++head) {
        f(line++, row, head);
      }
    }
  }

  // What the line's counterpart among the next rows sees, and the row before that one does not.
  Lookahead lookahead(MatrixView<const float> cache, Index line) const {
    const Index row = next_.first + line / group_;
    if (row >= next_.end) {
      return {};
    }
    const KeyRange keys = seen_by(in_, row);
    const KeyRange before = row == next_.first ? KeyRange{} : seen_by(in_, row - 1);
    return {cache, in_.head_size, first_head_ / group_, keys.from(first_missing(before, keys))};
  }

  void score() {
    for_each_line(0, lines_.rows, [&](Index line, Index row, Index head) {
      std::copy_n(in_.head_of(in_.queries, row, head), in_.head_size, lines_.row(line));
    });
    const Index shared = round_down(shared_, kLanes);
    for_each_sequence([&](Index first_line, Index lines, const KeyRange& keys) {
      keys_.load(keys, lookahead(in_.keys, first_line));
      if (first_line == 0 && shared > origin_) {
        keys_.score(lines_, weights(origin_, shared), origin_);
      }
      const Index own = std::max(shared, round_down(keys.first, kLanes));
      const Index end = round_up(keys.end, kLanes);
      keys_.score(lines_.slice_rows(first_line, lines),
                  weights(own, end).slice_rows(first_line, lines), own);
      for_each_line(first_line, lines,
                    [&](Index line, Index row, Index head) { exponentiate(line, row, head, end); });
    });
  }

  // Turns a line's dot products into weights, which are 0 wherever its row does not see.
  void exponentiate(Index line, Index row, Index head, Index end) const {
    float* const scores = weights_.row(line);
    const Index width = end - origin_;
    float scale = in_.scale();
    if (in_.softcap > 0) {
      kernels_.softcap(scores, width, std::exchange(scale, 1), in_.softcap, scores);
    }
    // Whole vectors are faster than ragged ends, and −∞ adds nothing to any sum.
    const KeyRange keys = seen_by(in_, row);
    std::fill_n(scores, keys.first - origin_, -INFINITY);
    std::fill(scores + (keys.end - origin_), scores + width, -INFINITY);
    const auto softmax = kernels_.softmax_sums(scores, width, scale, scores);
    sums_[line] = softmax.sum;
    op_.log_sums(row, head) = multiply_add(softmax.max, scale, std::log(softmax.sum));
  }

  void weigh() {
    const Index first = in_.before_window(first_);
    const Index shared = round_down(shared_, kChain);  // a chain is never cut
    for_each_sequence([&](Index first_line, Index lines, const KeyRange& keys) {
      values_.load(keys, lookahead(in_.values, first_line));
      if (first_line == 0 && shared > first) {
        values_.weigh(weights(first, shared), lines_, first);
      }
      const Index own = std::max(shared, keys.first);
      values_.weigh(weights(own, keys.end).slice_rows(first_line, lines),
                    lines_.slice_rows(first_line, lines), own, shared > first);
      for_each_line(first_line, lines, [&](Index line, Index row, Index) {
        const KeyRange seen = seen_by(in_, row);
        const float* sum = lines_.row(line);
        if (seen.size() < keys.end - first &&
            !std::isfinite(kernels_.dot(sum, sum, in_.head_size))) {
          // 0 · ∞ is NaN, so the cause may be the overflow of a token that the row does not see.
          values_.weigh(weights(seen.first, seen.end).slice_rows(line, 1),
                        lines_.slice_rows(line, 1), seen.first);
        }
      });
    });
  }

  void finish() const {
    for_each_line(0, lines_.rows, [&](Index line, Index row, Index head) {
      kernels_.scale_row(lines_.row(line), in_.head_size, 1 / sums_[line],
                         in_.head_of(op_.out, row, head));
    });
  }

  const KernelTable& kernels_;
  const ops::Attention<float>& op_;
  const ops::AttentionInput<float>& in_;
  Index group_;
  Index first_head_;
  Share rows_;
  Share next_;
  Scratch& scratch_;
  KeyOperand keys_;
  KeyOperand values_;

  // The tile.
  Index first_ = 0;
  Index end_ = 0;
  Index shared_ = 0;
  Index origin_ = 0;         // the position of the first column of weights
  MatrixView<float> lines_;  // its queries, and then its outputs
  MatrixView<float> weights_;
  float* sums_ = nullptr;
};

inline void run_tuned(Tuned tuned, const ops::Attention<float>& op) {
  const Index rows = op.in.queries.rows;
  const Index key_heads = op.in.key_heads();
  const Index least_tasks = 2 * tuned.workers.threads();
  if (op.in.spans.size() == rows && rows >= least_tasks) {
    // Decoding waits for memory, so a tile's heads follow each other and fetch the next tile.
    tuned.workers.run(least_tasks, [&](Index task, Scratch& scratch) {
      const Index end = Share(rows, least_tasks, task).end;
      for (Share tile(rows, least_tasks, task); tile.first < end; tile.first = tile.end) {
        tile.end = tile_at(op.in, tile.first, end).end;
        const Share next{tile.end, tile.end < rows ? tile_at(op.in, tile.end, rows).end : rows};
        for (Index head = 0; head < key_heads; ++head) {
          AttentionTask(tuned.kernels, op, head, tile, next, scratch).run();
        }
      }
    });
    return;
  }
  const Index parts = std::min(rows, std::max(rows / 128, least_tasks));
  tuned.workers.run(parts * key_heads, [&](Index task, Scratch& scratch) {
    const Share share(rows, parts, task / key_heads);
    AttentionTask(tuned.kernels, op, task % key_heads, share, {rows, rows}, scratch).run();
  });
}

}  // namespace cohort::detail
