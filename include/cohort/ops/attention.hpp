// Causal grouped-query attention over a tree of tokens, forward and backward.
#pragma once

#include "cohort/core/backend.hpp"
#include "cohort/core/number.hpp"
#include "cohort/ops/exponential.hpp"
#include "cohort/ops/softcap.hpp"

namespace cohort::ops {

/// Query rows that are consecutive tokens of one sequence.
struct AttentionSpan {
  Index first_row = 0;
  Index rows = 0;
  Index first_position = 0;  ///< of the first row, in its sequence
  Index first_slot = 0;      ///< where in `slots` the sequence's position 0 stands
  Index subtree_end = 0;     ///< for backward: one past the last row that descends from the span
};

/// The queries, keys and values, and which sees which. A query at position p sees the rows of
/// `keys` and `values` that its sequence lists in `slots` for positions 0 to p, or for the last
/// `window` of those. What lies before every window is never read, so a cache may drop it.
///
/// `K` is T or f16, or bf16 on a backend that `prefers_bf16`. An override for bf16 may round the
/// other factors of its products too.
template <class T, class K = T>
struct AttentionInput {
  MatrixView<const T> queries{};  ///< [rows, heads · head_size]
  MatrixView<const K> keys{};     ///< [slots, key heads · head_size]
  MatrixView<const K> values{};   ///< as `keys`
  Index head_size = 0;
  View<const AttentionSpan> spans{};  ///< cover the query rows, in order
  View<const Index> row_spans{};      ///< the span of each query row
  View<const Index> slots{};
  Index window = 0;   ///< how many keys a query sees, its own included; 0 for all
  T score_scale = 0;  ///< multiplies q · k; 0 for 1 / √head_size
  T softcap = 0;      ///< a scaled score s becomes softcap · tanh(s / softcap); 0 for none

  COHORT_HOST_DEVICE Index heads() const { return queries.columns / head_size; }
  COHORT_HOST_DEVICE Index key_heads() const { return keys.columns / head_size; }
  COHORT_HOST_DEVICE Index group_size() const { return queries.columns / keys.columns; }

  COHORT_HOST_DEVICE T scale() const {
    return score_scale > 0 ? score_scale : 1 / std::sqrt(static_cast<T>(head_size));
  }

  COHORT_HOST_DEVICE Index position(Index row) const { return visible(row).size() - 1; }

  /// Whether a query sees a key of its own sequence, by their positions.
  COHORT_HOST_DEVICE bool sees(Index query, Index key) const {
    return key <= query && (window == 0 || query - key < window);
  }

  /// The slots of a query row and of all the tokens before it, by position.
  COHORT_HOST_DEVICE View<const Index> visible(Index row) const {
    const AttentionSpan& span = spans[row_spans[row]];
    return slots.slice(span.first_slot, span.first_position + row - span.first_row + 1);
  }

  /// How many of those lie before the window.
  COHORT_HOST_DEVICE Index before_window(Index row) const {
    return window > 0 && visible(row).size() > window ? visible(row).size() - window : 0;
  }

  COHORT_HOST_DEVICE View<const Index> in_window(Index row) const {
    return visible(row).slice(before_window(row), visible(row).size() - before_window(row));
  }

  template <class U>
  COHORT_HOST_DEVICE U* head_of(MatrixView<U> matrix, Index row, Index head) const {
    return matrix.row(row) + head * head_size;
  }

  /// In several sums side by side, which a compiler can keep in one vector.
  template <class U>
  COHORT_HOST_DEVICE T dot(const T* a, const U* b) const {
    constexpr int kSums = 16;
    T sums[kSums] = {};
    Index first = 0;
    for (; first + kSums <= head_size; first += kSums) {
      COHORT_KEEP_LOOP
      for (int i = 0; i < kSums; ++i) {
        sums[i] = detail::multiply_add<T>(a[first + i], b[first + i], sums[i]);
      }
    }
    T fours[4];
    COHORT_KEEP_LOOP
    for (int i = 0; i < 4; ++i) {
      fours[i] = (sums[i] + sums[i + 8]) + (sums[i + 4] + sums[i + 12]);
    }
    T sum = (fours[0] + fours[2]) + (fours[1] + fours[3]);
    for (; first < head_size; ++first) {
      sum = detail::multiply_add<T>(a[first], b[first], sum);
    }
    return sum;
  }

  COHORT_HOST_DEVICE T capped(T scaled) const {
    return softcap > 0 ? detail::capped(scaled, softcap) : scaled;
  }

  /// The derivative of `capped`, from its result.
  COHORT_HOST_DEVICE T cap_slope(T score) const {
    return softcap > 0 ? detail::cap_slope(score, softcap) : 1;
  }

  COHORT_HOST_DEVICE void clear(T* sum) const {
    for (Index i = 0; i < head_size; ++i) {
      sum[i] = 0;
    }
  }

  template <class U>
  COHORT_HOST_DEVICE void add_scaled(T* __restrict sum, T factor, const U* addend) const {
    for (Index i = 0; i < head_size; ++i) {
      sum[i] = detail::multiply_add<T>(factor, addend[i], sum[i]);
    }
  }

  unsigned features() const {
    return detail::when(score_scale > 0, kAttentionScale) |
           detail::when(window > 0, kAttentionWindow) |
           detail::when(softcap > 0, kAttentionSoftcap);
  }

  void check(const char* op) const {
    require(window >= 0 && score_scale >= 0 && softcap >= 0, op, ": window is ", window,
            ", score_scale ", score_scale, " and softcap ", softcap, "; each must be 0 or more");
    require(head_size > 0 && keys.columns > 0 && keys.columns % head_size == 0 &&
                queries.columns % keys.columns == 0,
            op, ": widths ", queries.columns, " (queries) and ", keys.columns,
            " (keys) are not whole groups of heads of size ", head_size);
    detail::check_rows(op, "queries", queries, row_spans.size(), queries.columns);
    detail::check_rows(op, "keys", keys, values.rows, values.columns);
    detail::check_rows(op, "values", values, keys.rows, keys.columns);
  }
};

/// out = softmax(scale · q · kᵀ) · v for each query head. Keys are taken in order of
/// position, so a row's result does not depend on the other rows or on where the keys are stored.
template <class T, class K = T>
struct Attention {
  static constexpr const char* name = "Attention";
  AttentionInput<T, K> in{};
  MatrixView<T> out{};       ///< as `in.queries`
  MatrixView<T> log_sums{};  ///< [rows, heads]: log Σ exp(score), for backward

  unsigned features() const { return in.features(); }

  void check() const {
    in.check(name);
    detail::check_rows(name, "out", out, in.queries.rows, in.queries.columns);
    detail::check_rows(name, "log_sums", log_sums, in.queries.rows, in.heads());
  }

  Index size() const { return log_sums.rows * log_sums.columns; }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / in.heads();
    const Index head = i % in.heads();
    const Index key_head = head / in.group_size();
    const T scale = in.scale();
    const T* const query = in.head_of(in.queries, row, head);
    T* const result = in.head_of(out, row, head);
    in.clear(result);
    const View<const Index> slots = in.in_window(row);
    T max = -INFINITY;
    T sum = 0;
    // Some keys at a time. Where they raise the maximum, the sums so far shrink.
    constexpr Index kKeys = 32;
    for (Index first = 0; first < slots.size(); first += kKeys) {
      const Index count = slots.size() - first < kKeys ? slots.size() - first : kKeys;
      const T before = max;
      T weights[kKeys];
      for (Index k = 0; k < count; ++k) {
        weights[k] =
            in.capped(scale * in.dot(query, in.head_of(in.keys, slots[first + k], key_head)));
        max = weights[k] > max ? weights[k] : max;
      }
      const T shrink = max > before ? std::exp(before - max) : 1;
      sum = detail::multiply_add<T>(sum, shrink, 0);
      for (Index d = 0; d < in.head_size; ++d) {
        result[d] *= shrink;
      }
      for (Index k = 0; k < count; ++k) {
        weights[k] = detail::exponential(weights[k] - max);
      }
      for (Index k = 0; k < count; ++k) {
        sum += weights[k];
        in.add_scaled(result, weights[k], in.head_of(in.values, slots[first + k], key_head));
      }
    }
    for (Index d = 0; d < in.head_size; ++d) {
      result[d] /= sum;
    }
    log_sums(row, head) = max + std::log(sum);
  }
};

/// The gradients of Attention, for a tree in depth-first order whose row i has slot i. The rows
/// that see a key are then one range, so each key sums its own gradient and nothing is atomic.
template <class T, class K = T>
struct AttentionBackward {
  static constexpr const char* name = "AttentionBackward";
  AttentionInput<T, K> in{};
  MatrixView<const T> out{};
  MatrixView<const T> log_sums{};
  MatrixView<const T> d_out{};
  MatrixView<T> deltas{};  ///< [rows, heads], receives d_out · out
  MatrixView<T> d_queries{};
  MatrixView<T> d_keys{};
  MatrixView<T> d_values{};

  unsigned features() const { return in.features(); }

  void check() const {
    in.check(name);
    const Index rows = in.queries.rows;
    detail::check_rows(name, "keys", in.keys, rows, in.keys.columns);
    detail::check_rows(name, "out", out, rows, in.queries.columns);
    detail::check_rows(name, "log_sums", log_sums, rows, in.heads());
    detail::check_rows(name, "d_out", d_out, rows, in.queries.columns);
    detail::check_rows(name, "deltas", deltas, rows, in.heads());
    detail::check_rows(name, "d_queries", d_queries, rows, in.queries.columns);
    detail::check_rows(name, "d_keys", d_keys, rows, in.keys.columns);
    detail::check_rows(name, "d_values", d_values, rows, in.keys.columns);
  }

  template <Backend B>
  void generic(B& backend) const {
    if (in.queries.rows > 0) {
      backend.for_each(in.queries.rows * in.heads(), ForQuery{*this});
      backend.for_each(in.queries.rows * in.key_heads(), ForKey{*this});
    }
  }

 private:
  struct Edge {
    T probability;
    T d_dot;  // the gradient of q · k
  };

  // What the edges of one key head have in common.
  struct Edges {
    const AttentionBackward& op;
    Index key_head;
    T scale = op.in.scale();

    COHORT_HOST_DEVICE Edge operator()(Index row, Index head, Index slot) const {
      const AttentionInput<T, K>& in = op.in;
      const T score = in.capped(
          scale * in.dot(in.head_of(in.queries, row, head), in.head_of(in.keys, slot, key_head)));
      const T d_probability =
          in.dot(in.head_of(op.d_out, row, head), in.head_of(in.values, slot, key_head));
      const T probability = std::exp(score - op.log_sums(row, head));
      return {probability,
              probability * (d_probability - op.deltas(row, head)) * (scale * in.cap_slope(score))};
    }
  };

 public:
  struct ForQuery {
    static constexpr const char* name = AttentionBackward::name;
    AttentionBackward op;

    COHORT_HOST_DEVICE void operator()(Index i) const {
      const AttentionInput<T, K>& in = op.in;
      const Index row = i / in.heads();
      const Index head = i % in.heads();
      op.deltas(row, head) = in.dot(in.head_of(op.d_out, row, head), in.head_of(op.out, row, head));
      T* d_query = in.head_of(op.d_queries, row, head);
      in.clear(d_query);
      const Edges edges{op, head / in.group_size()};
      for (const Index slot : in.in_window(row)) {
        in.add_scaled(d_query, edges(row, head, slot).d_dot,
                      in.head_of(in.keys, slot, edges.key_head));
      }
    }
  };

  struct ForKey {
    static constexpr const char* name = AttentionBackward::name;
    AttentionBackward op;

    COHORT_HOST_DEVICE void operator()(Index i) const {
      const AttentionInput<T, K>& in = op.in;
      const Index slot = i / in.key_heads();
      const Index key_head = i % in.key_heads();
      T* d_key = in.head_of(op.d_keys, slot, key_head);
      T* d_value = in.head_of(op.d_values, slot, key_head);
      in.clear(d_key);
      in.clear(d_value);
      const Edges edges{op, key_head};
      const Index group = in.group_size();
      const Index position = in.position(slot);
      for (Index row = slot, end = in.spans[in.row_spans[slot]].subtree_end; row < end; ++row) {
        if (in.window > 0 && !in.sees(in.position(row), position)) {
          continue;
        }
        for (Index head = key_head * group; head < (key_head + 1) * group; ++head) {
          const Edge edge = edges(row, head, slot);
          in.add_scaled(d_key, edge.d_dot, in.head_of(in.queries, row, head));
          in.add_scaled(d_value, edge.probability, in.head_of(op.d_out, row, head));
        }
      }
    }
  };
};

}  // namespace cohort::ops
