// The log-softmax over the vocabulary, a tile at a time, forward and backward.
//
// Tiles are fixed by token id. The trainer holds one tile of logits at a time and the sampler all
// of them, yet both reduce the same values in the same order.
#pragma once

#include "cohort/core/number.hpp"
#include "cohort/ops/exponential.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

inline constexpr Index kVocabularyTile = 1024;

/// Sums over some logits of a row, with z = (logit − max) / temperature.
template <class T>
struct SoftmaxSums {
  T max;
  T sum;     ///< Σ eᶻ
  T moment;  ///< Σ z·eᶻ
};

/// What is kept of a row's softmax: log p = (logit − max) / temperature − log_sum.
template <class T>
struct SoftmaxRow {
  T max;
  T log_sum;
  T entropy;
};

/// Sums each tile of `logits`, which begins at the start of a tile.
template <class T>
struct SoftmaxTiles {
  static constexpr const char* name = "SoftmaxTiles";
  MatrixView<const T> logits{};
  View<const T> inverse_temperatures{};
  MatrixView<SoftmaxSums<T>> tiles{};

  void check() const {
    detail::check_rows(name, "logits", logits, inverse_temperatures.size(), logits.columns);
    detail::check_rows(name, "tiles", tiles, logits.rows,
                       divide_up(logits.columns, kVocabularyTile));
  }

  Index size() const { return tiles.rows * tiles.columns; }

  COHORT_HOST_DEVICE static View<const T> tile_of(MatrixView<const T> logits, Index row,
                                                  Index tile) {
    const Index left = logits.columns - tile * kVocabularyTile;
    return {logits.row(row) + tile * kVocabularyTile,
            left < kVocabularyTile ? left : kVocabularyTile};
  }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / tiles.columns;
    const Index tile = i % tiles.columns;
    SoftmaxSums<T> sums{-INFINITY, 0, 0};
    const View<const T> own = tile_of(logits, row, tile);
    for (const T logit : own) {
      sums.max = logit > sums.max ? logit : sums.max;
    }
    const T inverse = inverse_temperatures[row];
    constexpr Index kSome = 32;  // their exponentials are a loop apart, which vectorises
    for (Index first = 0; first < own.size(); first += kSome) {
      const Index count = own.size() - first < kSome ? own.size() - first : kSome;
      T z[kSome];
      T weights[kSome];
      for (Index k = 0; k < count; ++k) {
        z[k] = (own[first + k] - sums.max) * inverse;
        weights[k] = detail::exponential(z[k]);
      }
      for (Index k = 0; k < count; ++k) {
        sums.sum += weights[k];
        sums.moment = detail::multiply_add(z[k], weights[k], sums.moment);
      }
    }
    tiles(row, tile) = sums;
  }
};

/// Joins the tiles of each row, in double.
template <class T>
struct SoftmaxMerge {
  static constexpr const char* name = "SoftmaxMerge";
  MatrixView<const SoftmaxSums<T>> tiles{};
  View<const T> inverse_temperatures{};
  View<SoftmaxRow<T>> rows{};

  void check() const {
    detail::check_size(name, "inverse_temperatures", inverse_temperatures, tiles.rows);
    detail::check_size(name, "rows", rows, tiles.rows);
  }

  Index size() const { return tiles.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    T max = -INFINITY;
    for (Index tile = 0; tile < tiles.columns; ++tile) {
      max = std::fmax(max, tiles(row, tile).max);
    }
    double sum = 0;
    double moment = 0;
    for (Index tile = 0; tile < tiles.columns; ++tile) {
      const SoftmaxSums<T>& part = tiles(row, tile);
      const double shift = (double{part.max} - max) * inverse_temperatures[row];
      const double weight = std::exp(shift);
      sum = detail::multiply_add<double>(weight, part.sum, sum);
      moment = detail::multiply_add(
          weight, detail::multiply_add<double>(shift, part.sum, part.moment), moment);
    }
    const double log_sum = std::log(sum);
    rows[row] = {max, static_cast<T>(log_sum), static_cast<T>(log_sum - moment / sum)};
  }
};

/// picked[row] = the logit of targets[row], where it is among the columns of `logits`.
template <class T>
struct PickLogits {
  static constexpr const char* name = "PickLogits";
  MatrixView<const T> logits{};
  Index first_token = 0;  ///< the id of column 0
  View<const Token> targets{};
  View<T> picked{};

  void check() const {
    detail::check_size(name, "targets", targets, logits.rows);
    detail::check_size(name, "picked", picked, logits.rows);
  }

  Index size() const { return logits.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const Index column = targets[row] - first_token;
    if (column >= 0 && column < logits.columns) {
      picked[row] = logits(row, column);
    }
  }
};

/// Turns each row's picked logit into its log-prob, and writes its entropy if there is room.
template <class T>
struct LogProbs {
  static constexpr const char* name = "LogProbs";
  View<const SoftmaxRow<T>> rows{};
  View<const T> inverse_temperatures{};
  View<T> picked{};
  View<T> entropies{};  ///< may be empty

  void check() const {
    detail::check_size(name, "inverse_temperatures", inverse_temperatures, rows.size());
    detail::check_size(name, "picked", picked, rows.size());
    detail::check_size(name, "entropies", entropies, entropies.empty() ? 0 : rows.size());
  }

  Index size() const { return rows.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    picked[i] =
        detail::multiply_add(picked[i] - rows[i].max, inverse_temperatures[i], -rows[i].log_sum);
    if (!entropies.empty()) {
      entropies[i] = rows[i].entropy;
    }
  }
};

/// Replaces some columns of logits by their gradient:
/// (d_logprob · (is_target − p) − d_entropy · p · (log p + entropy)) / temperature.
template <class T>
struct SoftmaxBackward {
  static constexpr const char* name = "SoftmaxBackward";
  MatrixView<T> logits{};
  Index first_token = 0;  ///< the id of column 0
  View<const Token> targets{};
  View<const T> inverse_temperatures{};
  View<const SoftmaxRow<T>> rows{};
  View<const T> d_logprobs{};
  View<const T> d_entropies{};  ///< empty for zeros

  void check() const {
    detail::check_rows(name, "logits", logits, rows.size(), logits.columns);
    detail::check_size(name, "targets", targets, rows.size());
    detail::check_size(name, "inverse_temperatures", inverse_temperatures, rows.size());
    detail::check_size(name, "d_logprobs", d_logprobs, rows.size());
    detail::check_size(name, "d_entropies", d_entropies, d_entropies.empty() ? 0 : rows.size());
  }

  Index size() const { return rows.size(); }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const T inverse = inverse_temperatures[row];
    const T d_entropy = d_entropies.empty() ? 0 : d_entropies[row];
    const T d_logprob = d_logprobs[row];
    const SoftmaxRow<T> softmax = rows[row];
    const auto gradient = [&](T logit, T push) {
      const T log_p = detail::multiply_add(logit - softmax.max, inverse, -softmax.log_sum);
      const T pull = detail::multiply_add(d_entropy, log_p + softmax.entropy, d_logprob);
      return detail::multiply_add(-detail::exponential(log_p), pull, push) * inverse;
    };
    T* const own = logits.row(row);
    const Index target = targets[row] - first_token;
    const bool has_target = target >= 0 && target < logits.columns;
    const T of_target = has_target ? gradient(own[target], d_logprob) : 0;
    for (Index column = 0; column < logits.columns; ++column) {
      own[column] = gradient(own[column], 0);
    }
    if (has_target) {
      own[target] = of_target;
    }
  }
};

}  // namespace cohort::ops
