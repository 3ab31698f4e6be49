// Tuned attention, as small matrix products over tiles of queries.
//
// A tile holds a few consecutive rows, with a line for each query head that shares one key head.
// Its rows may belong to several sequences, and then take their common prefix in one product. The
// weights of the keys that a row does not see are zero, which leaves its chain as it would be
// alone.
#pragma once

#include <algorithm>
#include <cmath>

#include "cohort/backend/cpu/attention_tiles.hpp"

namespace cohort::detail {

struct AttentionTile {
  static constexpr Index kLines = 24;

  Index end;     ///< one past its last row
  Index shared;  ///< positions that all its sequences see; 0 for one sequence
};

/// The tile that begins at row `first`. It takes in further sequences while they share at least a
/// panel of keys.
inline AttentionTile tile_at(const ops::AttentionInput<float>& in, Index first, Index limit) {
  limit = std::min(limit, first + divide_up(AttentionTile::kLines, in.group_size()));
  AttentionTile tile{std::min(limit, span_end(in, first)), 0};
  while (tile.end < limit) {
    const Index common = common_prefix(in.visible(first), in.visible(tile.end));
    if (common < kLanes) {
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
    const Index lines = (end_ - first_) * group_;
    lines_ = scratch_.matrix(2, lines, in_.head_size);
    weights_ = scratch_.matrix(3, lines, round_up(most_visible(in_, first_, end_), kLanes));
    sums_ = scratch_.matrix(4, 1, lines).data;
  }

  // Calls `f(its first line, its lines, what its last row sees)` for each sequence of the tile.
  template <class F>
  void for_each_sequence(const F& f) const {
    for (Index row = first_, end = 0; row < end_; row = end) {
      end = std::min(end_, span_end(in_, row));
      f((row - first_) * group_, (end - row) * group_, in_.visible(end - 1));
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
    const View<const Index> slots = in_.visible(row);
    const Index seen = row == next_.first ? 0 : common_prefix(slots, in_.visible(row - 1));
    return {cache, in_.head_size, first_head_ / group_, slots.slice(seen, slots.size() - seen)};
  }

  void score() {
    for_each_line(0, lines_.rows, [&](Index line, Index row, Index head) {
      std::copy_n(in_.head_of(in_.queries, row, head), in_.head_size, lines_.row(line));
    });
    const Index shared = shared_ / kLanes * kLanes;
    const float scale = in_.scale();
    for_each_sequence([&](Index first_line, Index lines, View<const Index> slots) {
      keys_.load(slots, lookahead(in_.keys, first_line));
      if (first_line == 0 && shared > 0) {
        keys_.multiply(lines_, weights_.slice_columns(0, shared));
      }
      const Index width = round_up(slots.size(), kLanes);
      keys_.multiply(lines_.slice_rows(first_line, lines),
                     weights_.slice_rows(first_line, lines).slice_columns(shared, width - shared),
                     shared);
      for_each_line(first_line, lines, [&](Index line, Index row, Index head) {
        // Whole vectors are faster than a ragged end, and −∞ adds nothing to any sum.
        float* scores = weights_.row(line);
        std::fill(scores + in_.visible(row).size(), scores + width, -INFINITY);
        std::fill_n(scores, in_.before_window(row), -INFINITY);
        const auto softmax = kernels_.softmax_sums(scores, width, scale, scores);
        sums_[line] = softmax.sum;
        op_.log_sums(row, head) = multiply_add(softmax.max, scale, std::log(softmax.sum));
      });
    });
  }

  void weigh() {
    const Index shared = shared_ / kChain * kChain;  // a chain is never cut
    for_each_sequence([&](Index first_line, Index lines, View<const Index> slots) {
      values_.load(slots, lookahead(in_.values, first_line));
      if (first_line == 0 && shared > 0) {
        values_.multiply(weights_.slice_columns(0, shared), lines_);
      }
      values_.multiply(
          weights_.slice_rows(first_line, lines).slice_columns(shared, slots.size() - shared),
          lines_.slice_rows(first_line, lines), shared);
      for_each_line(first_line, lines, [&](Index line, Index row, Index) {
        const Index seen = in_.visible(row).size();
        const float* sum = lines_.row(line);
        if (seen < slots.size() && !std::isfinite(kernels_.dot(sum, sum, in_.head_size))) {
          // 0 · ∞ is NaN, so a later token's overflow may be the cause. Leave those tokens out.
          values_.multiply(weights_.slice_rows(line, 1).slice_columns(0, seen),
                           lines_.slice_rows(line, 1));
        }
      });
    });
  }

  void finish() const {
    for_each_line(0, lines_.rows, [&](Index line, Index row, Index head) {
      std::transform(lines_.row(line), lines_.row(line) + in_.head_size,
                     in_.head_of(op_.out, row, head),
                     [inverse = 1 / sums_[line]](float value) { return value * inverse; });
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
  Index shared_ = 0;         // positions that all its sequences see; 0 for one sequence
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
