// What the gated delta rule does to each token, before and after the sweeps of delta_sweep.hpp.
#pragma once

#include <cmath>

#include "cohort/core/number.hpp"
#include "cohort/ops/state_walk.hpp"

namespace cohort::ops {

/// For each row and head, decay = exp(−exp(log_speed) · softplus(a + bias)) and rate = sigmoid(b).
template <class T>
struct DeltaGates {
  static constexpr const char* name = "DeltaGates";
  View<const T> log_speeds{};  ///< by head
  View<const T> biases{};
  View<const T> a{};  ///< [rows, heads], flat, as are the rest
  View<const T> b{};
  View<T> decays{};
  View<T> rates{};

  void check() const {
    detail::check_size(name, "biases", biases, log_speeds.size());
    detail::check_size(name, "b", b, a.size());
    detail::check_size(name, "decays", decays, a.size());
    detail::check_size(name, "rates", rates, a.size());
  }

  Index size() const { return a.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index head = i % biases.size();
    const T x = a[i] + biases[head];
    const T softplus = (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
    decays[i] = std::exp(-std::exp(log_speeds[head]) * softplus);
    rates[i] = 1 / (1 + std::exp(-b[i]));
  }
};

/// Gives the gradients of `a` and `b`. That of a token's log decay is the sum, over it and all that
/// descend from it, of what each reads of the earlier tokens less what the later ones read of it.
/// Neither has the token's reading of its own write, so a small decay does not make them cancel.
template <class T>
struct DeltaGatesBackward {
  static constexpr const char* name = "DeltaGatesBackward";
  StateWalk<T> walk{};  ///< reversed, with a value for each head
  View<const T> log_speeds{};
  View<const T> biases{};
  View<const T> a{};
  View<const T> rates{};
  View<const T> by_queries{};  ///< q · (the `out` of Sweep::earlier)
  View<const T> by_keys{};     ///< k · (its `second`, plus the `out` of Sweep::later)
  View<T> d_a{};
  View<T> d_b{};  ///< comes as the gradient of the rates

  void check() const {
    require(walk.reversed, name, ": the walk must be reversed");
    detail::check_size(name, "biases", biases, log_speeds.size());
    detail::check_size(name, "rates", rates, a.size());
    detail::check_size(name, "by_queries", by_queries, a.size());
    detail::check_size(name, "by_keys", by_keys, a.size());
    detail::check_size(name, "d_a", d_a, a.size());
    detail::check_size(name, "d_b", d_b, a.size());
  }

  template <class B>
  void generic(B& backend) const {
    backend.for_each(a.size(), Own{*this});
    backend.for_each(walk.lanes.rows() * biases.size(), Descendants{*this});
    backend.for_each(a.size(), Slopes{*this});
  }

  struct Own;
  struct Descendants;
  struct Slopes;
};

template <class T>
struct DeltaGatesBackward<T>::Own {
  static constexpr const char* name = "DeltaGatesBackward";
  DeltaGatesBackward op;

  COHORT_HOST_DEVICE void operator()(Index i) const {
    op.d_a[i] = detail::multiply_add(-op.rates[i], op.by_keys[i], op.by_queries[i]);
  }
};

template <class T>
struct DeltaGatesBackward<T>::Descendants {
  static constexpr const char* name = "DeltaGatesBackward";
  DeltaGatesBackward op;

  // Several loads are under way at once, where on a GPU each would wait for the store before it.
  COHORT_HOST_DEVICE void operator()(Index index) const {
    constexpr int kAtOnce = 16;
    const Index heads = op.biases.size();
    const Index head = index % heads;
    for (const StateSpan<T>& span : op.walk.lanes[index / heads]) {
      T sum = op.walk.start(span, head);
      for (Index first = 0; first < span.rows; first += kAtOnce) {
        T own[kAtOnce];
        for (int i = 0; i < kAtOnce; ++i) {
          own[i] = first + i < span.rows ? op.d_a[op.walk.row(span, first + i) * heads + head] : 0;
        }
        for (int i = 0; i < kAtOnce; ++i) {
          if (first + i < span.rows) {
            op.d_a[op.walk.row(span, first + i) * heads + head] = sum += own[i];
          }
        }
      }
      op.walk.end(span, head, sum);
    }
  }
};

template <class T>
struct DeltaGatesBackward<T>::Slopes {
  static constexpr const char* name = "DeltaGatesBackward";
  DeltaGatesBackward op;

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index head = i % op.biases.size();
    op.d_a[i] *= -std::exp(op.log_speeds[head]) / (1 + std::exp(-op.a[i] - op.biases[head]));
    op.d_b[i] *= op.rates[i] * (1 - op.rates[i]);
  }
};

/// The gradients of the queries and the keys, from the sweeps' results. A row is one head of one
/// token, and `later`, `earlier`, `second`, `rates` and `own` have n rows for each of the others.
template <class T>
struct DeltaKeysBackward {
  static constexpr const char* name = "DeltaKeysBackward";
  MatrixView<const T> queries{};
  MatrixView<const T> keys{};
  MatrixView<const T> later{};
  MatrixView<const T> earlier{};
  MatrixView<const T> second{};
  View<const T> rates{};
  View<const T> own{};  ///< miss · d_out
  MatrixView<T> d_queries{};
  MatrixView<T> d_keys{};

  void check() const {
    for (const MatrixView<const T>& matrix : {later, earlier, second}) {
      detail::check_rows(name, "a sweep's result", matrix, rates.size(), keys.columns);
    }
    detail::check_size(name, "own", own, rates.size());
    detail::check_rows(name, "queries", queries, keys.rows, keys.columns);
    detail::check_rows(name, "d_queries", d_queries, keys.rows, keys.columns);
    detail::check_rows(name, "d_keys", d_keys, keys.rows, keys.columns);
  }

  Index size() const { return keys.rows; }
  COHORT_HOST_DEVICE Index width() const { return keys.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { columns(row, 0, width()); }
  COHORT_HOST_DEVICE void cell(Index row, Index column) const { columns(row, column, column + 1); }

 private:
  COHORT_HOST_DEVICE void columns(Index row, Index first, Index end) const {
    using detail::multiply_add;
    const Index group = later.rows / keys.rows;
    T* __restrict const d_query = d_queries.row(row);
    T* __restrict const d_key = d_keys.row(row);
    for (Index i = first; i < end; ++i) {
      d_query[i] = d_key[i] = 0;
    }
    for (Index head = row * group; head < (row + 1) * group; ++head) {
      const T rate = rates[head];
      const T read = own[head];
      for (Index i = first; i < end; ++i) {
        d_query[i] += multiply_add(rate * read, keys.row(row)[i], earlier.row(head)[i]);
        const T others = later.row(head)[i] - second.row(head)[i];
        d_key[i] = multiply_add(rate, multiply_add(read, queries.row(row)[i], others), d_key[i]);
      }
    }
  }
};

}  // namespace cohort::ops
