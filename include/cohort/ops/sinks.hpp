// Attention sinks, as in gpt-oss: each head has one more score, whose value is zero.
#pragma once

#include <cmath>

#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// Changes the results of Attention into those with the sinks. AttentionBackward then needs to know
/// nothing of them, since it takes each probability from `log_sums`.
template <class T>
struct AddSinks {
  static constexpr const char* name = "AddSinks";
  View<const T> sinks{};     ///< by head
  MatrixView<T> log_sums{};  ///< [rows, heads]
  MatrixView<T> shares{};    ///< as that; receives the factor of each head's output

  void check() const {
    detail::check_rows(name, "log_sums", log_sums, log_sums.rows, sinks.size());
    detail::check_rows(name, "shares", shares, log_sums.rows, sinks.size());
  }

  Index size() const { return log_sums.rows * log_sums.columns; }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / sinks.size();
    const Index head = i % sinks.size();
    const T excess = sinks[head] - log_sums(row, head);
    shares(row, head) = 1 / (1 + std::exp(excess));
    log_sums(row, head) =
        (excess > 0 ? sinks[head] : log_sums(row, head)) + std::log1p(std::exp(-std::abs(excess)));
  }
};

}  // namespace cohort::ops
