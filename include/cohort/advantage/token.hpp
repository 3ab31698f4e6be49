// Advantages token by token, on a backend: broadcasting, whitening, and the estimators' concept.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cohort/advantage/group.hpp"
#include "cohort/experience/batch_view.hpp"
#include "cohort/experience/moments.hpp"

namespace cohort {

/// Writes an advantage and a return for each token of a batch, in the backend's memory. It may
/// have `check()`, and `static constexpr bool kNeedsReward = false`.
template <class E, class B, class T = double>
concept TokenEstimator = requires(const E& estimator, B& backend, const BatchView<T>& batch,
                                  View<T> advantages, View<T> returns) {
  estimator(backend, batch, advantages, returns);
};

namespace detail {

template <class T>
struct Broadcast {
  Layout layout;
  View<const T> values;
  View<T> out;

  // A fixed count, read whole before it is written, is what compilers vectorise at any level.
  static constexpr int kBlock = 16;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const T value = layout.real(row) ? values[row] : T(0);
    const Index end = layout.offsets[row + 1];
    Index t = layout.offsets[row];
    for (; !layout.mask.empty() && t + kBlock <= end; t += kBlock) {
      std::uint8_t mask[kBlock];
      T* const to = out.data() + t;
      std::memcpy(mask, layout.mask.data() + t, kBlock);
      for (int i = 0; i < kBlock; ++i) {
        to[i] = mask[i] != 0 ? value : T(0);
      }
    }
    for (; t < end; ++t) {
      out[t] = layout.acted(t) ? value : T(0);
    }
  }
};

template <class T>
struct RowMoments {
  Layout layout;
  View<const T> values;
  View<Moments> out;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const Index end = layout.offsets[row + 1];
    Index first = layout.real(row) ? layout.offsets[row] : end;
    while (first < end && !layout.acted(first)) {
      ++first;
    }
    Moments result;
    double excess = 0;
    for (Index t = first; t < end; ++t) {
      if (layout.acted(t)) {
        excess += double(values[t]) - double(values[first]);
        ++result.count;
      }
    }
    result.mean = first < end ? values[first] + excess / double(result.count) : 0;
    for (Index t = first; t < end; ++t) {
      if (layout.acted(t)) {
        result.squares += (values[t] - result.mean) * (values[t] - result.mean);
      }
    }
    out[row] = result;
  }
};

/// x ← (x − mean) / √(variance + 10⁻⁸)
struct Whitening {
  double mean;
  double factor;

  explicit Whitening(const Moments& moments)
      : mean(moments.mean), factor(1 / std::sqrt(moments.variance() + 1e-8)) {}

  COHORT_HOST_DEVICE double operator()(double value) const { return (value - mean) * factor; }
};

template <class T>
struct WhitenRow {
  Layout layout;
  Whitening whitening;
  View<T> values;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const bool real = layout.real(row);
    for (Index t = layout.offsets[row], end = layout.offsets[row + 1]; t < end; ++t) {
      values[t] = real && layout.acted(t) ? T(whitening(values[t])) : T(0);
    }
  }
};

}  // namespace detail

/// Gives `values[row]` to each trained token of `out` [tokens], and 0 to the others.
template <Backend B, class T>
void broadcast(B& backend, const Layout& layout, std::type_identity_t<View<const T>> values,
               View<T> out) {
  detail::check_layout(backend, layout, out.size());
  require(values.size() == layout.rows(), "broadcast: values has ", values.size(),
          " values, but there are ", layout.rows(), " rows");
  detail::for_each_row(backend, layout, detail::Broadcast<T>{layout, values, out});
}

/// The moments of `values` [tokens] over the trained tokens. Deterministic.
template <Backend B, class T>
Moments token_moments(B& backend, const Layout& layout, View<T> values) {
  detail::check_layout(backend, layout, values.size());
  Buffer<Moments> rows(backend, layout.rows());
  detail::for_each_row(backend, layout,
                       detail::RowMoments<std::remove_const_t<T>>{layout, values, view(rows)});
  return detail::merge(download(backend, rows));
}

/// x ← (x − mean) / √(variance + 10⁻⁸) at the trained tokens, and 0 at the others. `moments` are
/// those of `token_moments`, added over the shards if there are several.
template <Backend B, class T>
void whiten(B& backend, const Layout& layout, View<T> values, const Moments& moments) {
  detail::check_layout(backend, layout, values.size());
  detail::for_each_row(backend, layout,
                       detail::WhitenRow<T>{layout, detail::Whitening(moments), values});
}

/// Fills `out` [tokens] and `returns` [tokens], with 0 at each untrained token. Deterministic.
template <Backend B, class T, TokenEstimator<B, T> E>
void advantages(B& backend, const E& estimator, const BatchView<T>& batch, View<T> out,
                View<T> returns) {
  detail::check_options(estimator);
  detail::check_layout(backend, batch.layout, out.size());
  detail::check_size("returns", returns.size(), out.size());
  estimator(backend, batch, out, returns);
}

}  // namespace cohort
