// Which experts each token goes to, and with what weights.
#pragma once

#include <cmath>

#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// Lists each row's experts with the largest logits, the best first. Of equal ones, that with the
/// lower number is the better. A NaN counts as ∞, so that it shows in the weights.
template <class T>
struct ChooseExperts {
  static constexpr const char* name = "ChooseExperts";
  MatrixView<const T> logits{};
  MatrixView<Index> chosen{};

  void check() const {
    detail::check_rows(name, "logits", logits, chosen.rows, logits.columns);
    detail::check_rows(name, "chosen", chosen, logits.rows, chosen.columns);
    detail::check_range("ChooseExperts: the number chosen", chosen.columns, 1, logits.columns);
  }

  Index size() const { return logits.rows; }
  COHORT_HOST_DEVICE Index width() const { return logits.columns; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    Index* const list = chosen.row(row);
    for (Index expert = 0; expert < width(); ++expert) {
      Index place = expert < chosen.columns ? expert : chosen.columns;
      for (; place > 0 && score(row, expert) > score(row, list[place - 1]); --place) {
        if (place < chosen.columns) {
          list[place] = list[place - 1];
        }
      }
      if (place < chosen.columns) {
        list[place] = expert;
      }
    }
  }

  /// For a GPU: an expert's place is the number of better ones.
  COHORT_HOST_DEVICE void cell(Index row, Index expert) const {
    const T own = score(row, expert);
    int place = 0;
    for (int other = 0; other < static_cast<int>(width()); ++other) {
      const T rival = score(row, other);
      place += rival > own || (rival == own && other < expert) ? 1 : 0;
    }
    if (place < chosen.columns) {
      chosen.row(row)[place] = expert;
    }
  }

 private:
  COHORT_HOST_DEVICE T score(Index row, Index expert) const {
    const T logit = logits.row(row)[expert];
    return std::isnan(logit) ? static_cast<T>(INFINITY) : logit;
  }
};

/// A chosen expert's weight is its probability times its scale. The softmax is over the row's
/// chosen experts if `normalised`, and else over all.
template <class T>
struct RouterInput {
  MatrixView<const T> logits{};
  MatrixView<Index> chosen{};
  View<const T> scales{};  ///< by expert; or empty, for ones
  bool normalised = true;

  struct Softmax {
    T max;
    T sum;

    COHORT_HOST_DEVICE T operator()(T logit) const { return std::exp(logit - max) / sum; }
  };

  COHORT_HOST_DEVICE Softmax softmax(Index row) const {
    Softmax result{logits(row, chosen(row, 0)), 0};
    for (Index j = 1; j < chosen.columns; ++j) {
      result.max = std::fmax(result.max, logits(row, chosen(row, j)));
    }
    for (Index j = 0; j < (normalised ? chosen.columns : logits.columns); ++j) {
      result.sum += std::exp(logits(row, normalised ? chosen(row, j) : j) - result.max);
    }
    return result;
  }

  COHORT_HOST_DEVICE T scale(Index expert) const { return scales.empty() ? 1 : scales[expert]; }

  void check(const char* op) const {
    detail::check_rows(op, "chosen", chosen, logits.rows, chosen.columns);
    detail::check_size(op, "scales", scales, scales.empty() ? 0 : logits.columns);
  }
};

/// Sorts each row's chosen experts by their numbers, which is the order of all sums over them, and
/// gives their weights.
template <class T>
struct WeighExperts {
  static constexpr const char* name = "WeighExperts";
  RouterInput<T> in{};
  MatrixView<T> weights{};  ///< as `chosen`

  void check() const {
    in.check(name);
    detail::check_rows(name, "weights", weights, in.chosen.rows, in.chosen.columns);
  }

  Index size() const { return weights.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    Index* const list = in.chosen.row(row);
    for (Index j = 1; j < weights.columns; ++j) {
      const Index expert = list[j];
      Index place = j;
      for (; place > 0 && list[place - 1] > expert; --place) {
        list[place] = list[place - 1];
      }
      list[place] = expert;
    }
    const auto softmax = in.softmax(row);
    for (Index j = 0; j < weights.columns; ++j) {
      weights(row, j) = softmax(in.logits(row, list[j])) * in.scale(list[j]);
    }
  }
};

template <class T>
struct WeighExpertsBackward {
  static constexpr const char* name = "WeighExpertsBackward";
  RouterInput<T> in{};
  MatrixView<const T> d_weights{};
  MatrixView<T> d_logits{};

  void check() const {
    in.check(name);
    detail::check_rows(name, "d_weights", d_weights, in.chosen.rows, in.chosen.columns);
    detail::check_rows(name, "d_logits", d_logits, in.logits.rows, in.logits.columns);
  }

  Index size() const { return d_logits.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const auto softmax = in.softmax(row);
    const auto probability = [&](Index expert) { return softmax(in.logits(row, expert)); };
    const auto given = [&](Index j) { return d_weights(row, j) * in.scale(in.chosen(row, j)); };
    T mean = 0;
    for (Index j = 0; j < d_weights.columns; ++j) {
      mean = detail::multiply_add(probability(in.chosen(row, j)), given(j), mean);
    }
    for (Index expert = 0; expert < d_logits.columns; ++expert) {
      d_logits(row, expert) = in.normalised ? 0 : -mean * probability(expert);
    }
    for (Index j = 0; j < d_weights.columns; ++j) {
      const T scaled = in.scale(in.chosen(row, j));
      d_logits(row, in.chosen(row, j)) =
          probability(in.chosen(row, j)) * detail::multiply_add(d_weights(row, j), scaled, -mean);
    }
  }
};

}  // namespace cohort::ops
