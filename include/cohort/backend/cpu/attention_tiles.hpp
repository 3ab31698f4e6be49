// Gathers scattered keys and queries into the dense operands that attention multiplies.
#pragma once

#include <algorithm>

#include "cohort/backend/cpu/workers.hpp"
#include "cohort/ops/attention.hpp"

namespace cohort::detail {

/// The keys of a sequence from position `first` to `end`. No other of its slots may be read.
struct KeyRange {
  const Index* slots = nullptr;  ///< by position
  Index first = 0;
  Index end = 0;

  Index size() const { return end - first; }
  View<const Index> from(Index position) const { return {slots + position, end - position}; }
};

/// What some consecutive rows of one span see between them.
inline KeyRange seen_by(const ops::AttentionInput<float>& in, Index row, Index rows = 1) {
  const View<const Index> slots = in.visible(row + rows - 1);
  return {slots.data(), in.before_window(row), slots.size()};
}

/// The first position of `wanted` whose key `held` does not have.
inline Index first_missing(const KeyRange& held, const KeyRange& wanted) {
  const Index end = std::min(held.end, wanted.end);
  if (wanted.first < held.first || wanted.first >= end) {
    return wanted.first;
  }
  const Index* const slots = wanted.slots;
  return slots == held.slots
             ? end
             : std::mismatch(slots + wanted.first, slots + end, held.slots + wanted.first).first -
                   slots;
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

  /// Takes these keys. What they share with the last ones is not copied again.
  void load(const KeyRange& keys, Lookahead ahead = {}) {
    const Index missing = first_missing(held_, keys);
    held_ = keys;
    if (form_ == Form::rows) {
      for (Index i = missing; i < keys.end; ++i) {
        ahead.advance();
        std::copy_n(head_.row(keys.slots[i]), head_.columns, copy_.row(i));
      }
      return;
    }
    for (Index panel = missing / kLanes; panel * kLanes < keys.end; ++panel) {
      const float* rows[kLanes];  // lanes outside the range repeat its nearest key
      for (Index lane = 0; lane < kLanes; ++lane) {
        ahead.advance();
        rows[lane] =
            head_.row(keys.slots[std::clamp(panel * kLanes + lane, keys.first, keys.end - 1)]);
      }
      kernels_.transpose(rows, head_.columns, copy_.row(panel));
    }
  }

  /// out = a · keysᵀ, turned, with the keys from position `first` on, which begins a panel.
  void score(MatrixView<const float> a, MatrixView<float> out, Index first) const {
    kernels_.multiply({a, {copy_.row(first / kLanes), kLanes, copy_.row_stride}, out});
  }

  /// out = a · keys, by rows, with the keys from position `first` on. With `accumulate` it is added
  /// to what earlier keys gave.
  void weigh(MatrixView<const float> a, MatrixView<float> out, Index first,
             bool accumulate = false) const {
    // Chains begin at fixed positions, so a sum is the same wherever its tile begins.
    const Index lead = std::min(a.columns, round_up(first, kChain) - first);
    for (const Share part : {Share(0, lead), Share(lead, a.columns)}) {
      if (part.size() > 0) {
        kernels_.multiply({a.slice_columns(part.first, part.size()),
                           {copy_.row(first + part.first), copy_.row_stride, kLanes},
                           out,
                           accumulate || part.first > 0});
      }
    }
  }

 private:
  const KernelTable& kernels_;
  MatrixView<const float> head_;
  Form form_;
  MatrixView<float> copy_;
  KeyRange held_;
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

/// One past the last position of any of the rows.
inline Index most_visible(const ops::AttentionInput<float>& in, Index first, Index end) {
  Index most = 0;
  for (Index row = first; row < end; ++row) {
    most = std::max(most, in.visible(row).size());
  }
  return most;
}

}  // namespace cohort::detail
