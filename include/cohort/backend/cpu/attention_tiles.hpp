// Gathers scattered keys and queries into the dense operands that attention multiplies.
#pragma once

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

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
template <class K>
KeyRange seen_by(const ops::AttentionInput<float, K>& in, Index row, Index rows = 1) {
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

template <class K>
const CacheKernels<K>& cache_kernels(const KernelTable& kernels) {
  if constexpr (std::is_same_v<K, f16>) {
    return kernels.half_cache;
  } else {
    return kernels.full_cache;
  }
}

/// Turns kLanes rows into a panel. `row_of(lane)` gives each.
template <class K, class F>
void turn_rows(const KernelTable& kernels, MatrixView<const K> from, const F& row_of, float* out) {
  const K* rows[kLanes];
  for (Index lane = 0; lane < kLanes; ++lane) {
    rows[lane] = from.row(row_of(lane));
  }
  cache_kernels<K>(kernels).turn({rows, rows}, from.columns, out);
}

enum class KeyForm { rows, turned };

/// One key head of a cache, copied as floats in order of position: by rows, or turned into panels.
template <class K>
class KeyOperand {
 public:
  KeyOperand(const KernelTable& kernels, MatrixView<const K> head, KeyForm form, Index capacity,
             Scratch& scratch, int slot)
      : kernels_(kernels),
        head_(head),
        form_(form),
        copy_(form == KeyForm::rows
                  ? scratch.matrix(slot, capacity, head.columns)
                  : scratch.matrix(slot, divide_up(capacity, kLanes), head.columns * kLanes)) {}

  /// Takes these keys. What they share with the last ones is not copied again.
  void load(const KeyRange& keys) {
    const Index missing = first_missing(held_, keys);
    held_ = keys;
    if (form_ == KeyForm::rows) {
      for (Index i = missing; i < keys.end; ++i) {
        cache_kernels<K>(kernels_).widen(head_.row(keys.slots[i]), head_.columns, copy_.row(i));
      }
      return;
    }
    for (Index panel = missing / kLanes; panel * kLanes < keys.end; ++panel) {
      const auto slot_of = [&](Index lane) {  // lanes outside the range repeat its nearest key
        return keys.slots[std::clamp(panel * kLanes + lane, keys.first, keys.end - 1)];
      };
      turn_rows(kernels_, head_, slot_of, copy_.row(panel));
    }
  }

  /// out = a · keysᵀ, turned, with the keys from position `first` on, which begins a panel. Some
  /// keys at a time stay in cache for all the rows of `a`.
  void score(MatrixView<const float> a, MatrixView<float> out, Index first) const {
    for (Index done = 0; done < out.columns; done += kChain) {
      kernels_.multiply({a,
                         {copy_.row((first + done) / kLanes), kLanes, copy_.row_stride},
                         out.slice_columns(done, std::min(kChain, out.columns - done))});
    }
  }

  /// out = a · keys, by rows, with the keys from position `first` on.
  void weigh(MatrixView<const float> a, MatrixView<float> out, Index first) const {
    // Chains begin at fixed positions, so a sum is the same wherever its tile begins.
    for (Index done = 0, steps = 0; done < a.columns; done += steps) {
      steps = std::min(a.columns - done, kChain - (first + done) % kChain);
      kernels_.multiply({a.slice_columns(done, steps),
                         {copy_.row(first + done), copy_.row_stride, kLanes},
                         out,
                         done > 0});
    }
  }

 private:
  const KernelTable& kernels_;
  MatrixView<const K> head_;
  KeyForm form_;
  MatrixView<float> copy_;
  KeyRange held_;
};

/// One head's columns of a matrix.
template <class K, class T>
MatrixView<T> head_columns(const ops::AttentionInput<float, K>& in, MatrixView<T> matrix,
                           Index head) {
  return matrix.slice_columns(head * in.head_size, in.head_size);
}

/// Turns a query head's dot products into weights, and returns their sum. They are those of the
/// keys from position `origin` to `end`, in whole vectors, and become 0 where the row does not see.
template <class K>
float exponentiate(const KernelTable& kernels, const ops::Attention<float, K>& op, Index row,
                   Index head, float* scores, Index origin, Index end) {
  const Index width = end - origin;
  float scale = op.in.scale();
  if (op.in.softcap > 0) {
    kernels.softcap(scores, width, std::exchange(scale, 1), op.in.softcap, scores);
  }
  // Whole vectors are faster than ragged ends, and −∞ adds nothing to any sum.
  const KeyRange keys = seen_by(op.in, row);
  std::fill_n(scores, keys.first - origin, -INFINITY);
  std::fill(scores + (keys.end - origin), scores + width, -INFINITY);
  const auto softmax = kernels.softmax_sums(scores, width, scale, scores);
  op.log_sums(row, head) = multiply_add(softmax.max, scale, std::log(softmax.sum));
  return softmax.sum;
}

/// One past the last row of the span that holds `row`.
template <class K>
Index span_end(const ops::AttentionInput<float, K>& in, Index row) {
  const ops::AttentionSpan& span = in.spans[in.row_spans[row]];
  return span.first_row + span.rows;
}

/// One past the last position of any row.
template <class K>
Index most_visible(const ops::AttentionInput<float, K>& in) {
  Index most = 0;
  for (Index row = 0; row < in.queries.rows; ++row) {
    most = std::max(most, in.visible(row).size());
  }
  return most;
}

}  // namespace cohort::detail
