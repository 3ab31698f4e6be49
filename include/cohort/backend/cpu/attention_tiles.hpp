// Gathers scattered keys and queries into the dense operands that attention multiplies.
#pragma once

#include <algorithm>

#include "cohort/backend/cpu/workers.hpp"
#include "cohort/ops/attention.hpp"

namespace cohort::detail {

/// One key head of a cache, copied in order of position: by rows, or turned into panels.
class KeyOperand {
 public:
  enum class Form { rows, turned };

  KeyOperand(const KernelTable& kernels, MatrixView<const float> head, Form form, Index capacity,
             Scratch& scratch, int slot)
      : kernels_(kernels),
        head_(head),
        form_(form),
        copy_(form == Form::rows
                  ? scratch.matrix(slot, capacity, head.columns)
                  : scratch.matrix(slot, divide_up(capacity, kLanes), head.columns * kLanes)) {}

  /// Takes these slots. What they share with the last ones is not copied again, so the sequences
  /// of a group read their prompt once.
  void load(View<const Index> slots) {
    const Index shared =
        std::mismatch(slots.begin(), slots.end(), slots_.begin(), slots_.end()).first -
        slots.begin();
    slots_ = slots;
    if (form_ == Form::rows) {
      for (Index i = shared; i < slots.size(); ++i) {
        std::copy_n(head_.row(slots[i]), head_.columns, copy_.row(i));
      }
      return;
    }
    for (Index panel = shared / kLanes; panel * kLanes < slots.size(); ++panel) {
      const float* rows[kLanes];  // lanes past the end repeat the last key
      for (Index lane = 0; lane < kLanes; ++lane) {
        rows[lane] = head_.row(slots[std::min(panel * kLanes + lane, slots.size() - 1)]);
      }
      kernels_.transpose(rows, head_.columns, copy_.row(panel));
    }
  }

  /// By rows: out = a · keys. Turned: out = a · keysᵀ.
  void multiply(MatrixView<const float> a, MatrixView<float> out) const {
    const Panels<float> b = form_ == Form::rows
                                ? Panels<float>{copy_.data, copy_.row_stride, kLanes}
                                : Panels<float>{copy_.data, kLanes, copy_.row_stride};
    kernels_.multiply({a, b, out});
  }

 private:
  const KernelTable& kernels_;
  MatrixView<const float> head_;
  Form form_;
  MatrixView<float> copy_;
  View<const Index> slots_;
};

/// The query heads that share one key head, for a few consecutive rows. Line i of a tile is
/// member i % group of row i / group.
struct QueryTile {
  const ops::AttentionInput<float>& in;
  Index key_head;
  Index first_row;
  Index rows;

  static Index most_rows(const ops::AttentionInput<float>& in) {
    return divide_up(24, in.group_size());
  }

  Index lines() const { return rows * in.group_size(); }
  Index row(Index line) const { return first_row + line / in.group_size(); }
  Index head(Index line) const { return key_head * in.group_size() + line % in.group_size(); }

  template <class T>
  T* line_of(MatrixView<T> matrix, Index line) const {
    return in.head_of(matrix, row(line), head(line));
  }

  MatrixView<float> gather(MatrixView<const float> from, Scratch& scratch, int slot) const {
    const MatrixView<float> tile = scratch.matrix(slot, lines(), in.head_size);
    for (Index line = 0; line < tile.rows; ++line) {
      std::copy_n(line_of(from, line), in.head_size, tile.row(line));
    }
    return tile;
  }
};

/// A share of the query rows, for one key head.
class QueryTask {
 public:
  static Index count(const ops::AttentionInput<float>& in, Index threads) {
    const Index rows = in.queries.rows;
    return in.key_heads() * std::min(rows, std::max(rows / 128, 2 * threads));
  }

  // Late rows see the most keys, so they are handed out first.
  QueryTask(Tuned tuned, const ops::AttentionInput<float>& in, Index tasks, Index task)
      : kernels_(tuned.kernels),
        in_(in),
        key_head_(task % in.key_heads()),
        rows_(in.queries.rows, tasks / in.key_heads(), (tasks - 1 - task) / in.key_heads()) {
    for (Index row = rows_.first; row < rows_.end; ++row) {
      capacity_ = std::max(capacity_, in.visible(row).size());
    }
  }

  KeyOperand operand(MatrixView<const float> cache, KeyOperand::Form form, Scratch& scratch,
                     int slot) const {
    const auto head = cache.slice_columns(key_head_ * in_.head_size, in_.head_size);
    return {kernels_, head, form, capacity_, scratch, slot};
  }

  /// Calls `f(tile, slots)` for tiles that each lie in one span, with what the last row sees.
  template <class F>
  void for_each_tile(const F& f) const {
    for (Index row = rows_.first; row < rows_.end;) {
      const ops::AttentionSpan& span = in_.spans[in_.row_spans[row]];
      const Index end =
          std::min({row + QueryTile::most_rows(in_), span.first_row + span.rows, rows_.end});
      f(QueryTile{in_, key_head_, row, end - row}, in_.visible(end - 1));
      row = end;
    }
  }

 private:
  const KernelTable& kernels_;
  const ops::AttentionInput<float>& in_;
  Index key_head_;
  Share rows_;
  Index capacity_ = 0;
};

}  // namespace cohort::detail
