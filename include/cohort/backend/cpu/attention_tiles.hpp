// Gathers scattered keys and queries into the dense operands that attention multiplies.
#pragma once

#include <algorithm>

#include "cohort/backend/cpu/workers.hpp"
#include "cohort/ops/attention.hpp"

namespace cohort::detail {

inline Index common_prefix(View<const Index> a, View<const Index> b) {
  const Index most = std::min(a.size(), b.size());
  return a.data() == b.data()
             ? most
             : std::mismatch(a.begin(), a.begin() + most, b.begin()).first - a.begin();
}

/// Asks memory for the rows of a cache that come next. A key head is too short a piece to be read
/// quickly, so the task of each head asks for whole rows, at its share of the positions.
class Lookahead {
 public:
  Lookahead() = default;

  Lookahead(MatrixView<const float> cache, Index head_size, Index key_head, View<const Index> slots)
      : cache_(cache),
        head_size_(head_size),
        slots_(slots),
        position_(slots.size() * key_head * head_size / cache.columns) {}

  /// Asks for as much as one head of one row.
  void advance() {
    if (position_ < slots_.size()) {
      for (Index i = 0; i < head_size_; i += kLanes) {
        __builtin_prefetch(cache_.row(slots_[position_]) + column_ + i, 0, 2);
      }
      column_ = column_ + head_size_ == cache_.columns ? 0 : column_ + head_size_;
      position_ += column_ == 0 ? 1 : 0;
    }
  }

 private:
  MatrixView<const float> cache_;
  Index head_size_ = 0;
  View<const Index> slots_;
  Index position_ = 0;
  Index column_ = 0;
};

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

  /// Takes these slots. What they share with the last ones is not copied again.
  void load(View<const Index> slots, Lookahead ahead = {}) {
    const Index shared = common_prefix(slots, slots_);
    slots_ = slots;
    if (form_ == Form::rows) {
      for (Index i = shared; i < slots.size(); ++i) {
        ahead.advance();
        std::copy_n(head_.row(slots[i]), head_.columns, copy_.row(i));
      }
      return;
    }
    for (Index panel = shared / kLanes; panel * kLanes < slots.size(); ++panel) {
      const float* rows[kLanes];  // lanes past the end repeat the last key
      for (Index lane = 0; lane < kLanes; ++lane) {
        ahead.advance();
        rows[lane] = head_.row(slots[std::min(panel * kLanes + lane, slots.size() - 1)]);
      }
      kernels_.transpose(rows, head_.columns, copy_.row(panel));
    }
  }

  /// With the keys from position `first` on. Turned, out = a · keysᵀ, and `first` begins a panel.
  /// By rows, out = a · keys, which is added to what the keys before `first` gave.
  void multiply(MatrixView<const float> a, MatrixView<float> out, Index first = 0) const {
    if (form_ == Form::rows) {
      kernels_.multiply({a, {copy_.row(first), copy_.row_stride, kLanes}, out, first > 0});
    } else {
      kernels_.multiply({a, {copy_.row(first / kLanes), kLanes, copy_.row_stride}, out});
    }
  }

 private:
  const KernelTable& kernels_;
  MatrixView<const float> head_;
  Form form_;
  MatrixView<float> copy_;
  View<const Index> slots_;
};

/// One head's columns of a matrix.
template <class T>
MatrixView<T> head_columns(const ops::AttentionInput<float>& in, MatrixView<T> matrix, Index head) {
  return matrix.slice_columns(head * in.head_size, in.head_size);
}

/// One past the last row of the span that holds `row`.
inline Index span_end(const ops::AttentionInput<float>& in, Index row) {
  const ops::AttentionSpan& span = in.spans[in.row_spans[row]];
  return span.first_row + span.rows;
}

/// The most keys that any of the rows sees.
inline Index most_visible(const ops::AttentionInput<float>& in, Index first, Index end) {
  Index most = 0;
  for (Index row = first; row < end; ++row) {
    most = std::max(most, in.visible(row).size());
  }
  return most;
}

}  // namespace cohort::detail
