// Log-probs of a list of tokens for each row of logits, forward and backward.
#pragma once

#include "cohort/core/ragged.hpp"
#include "cohort/ops/softmax.hpp"

namespace cohort::ops {

/// As PickLogits, for each row's list. `picked` is laid out as the lists' values.
template <class T>
struct PickListed {
  static constexpr const char* name = "PickListed";
  MatrixView<const T> logits{};
  Index first_token = 0;  ///< the id of column 0
  RaggedView<const Token> lists{};
  View<T> picked{};

  void check() const {
    detail::check_size(name, "offsets", lists.offsets, logits.rows + 1);
    detail::check_size(name, "picked", picked, lists.values.size());
  }

  Index size() const { return logits.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    for (Index i = lists.offsets[row]; i < lists.offsets[row + 1]; ++i) {
      const Index column = lists.values[i] - first_token;
      if (column >= 0 && column < logits.columns) {
        picked[i] = logits(row, column);
      }
    }
  }
};

/// As LogProbs, and with the same bits, for each row's picked logits.
template <class T>
struct ListedLogProbs {
  static constexpr const char* name = "ListedLogProbs";
  View<const SoftmaxRow<T>> rows{};
  View<const T> inverse_temperatures{};
  RaggedView<T> picked{};

  void check() const {
    detail::check_size(name, "inverse_temperatures", inverse_temperatures, rows.size());
    detail::check_size(name, "offsets", picked.offsets, rows.size() + 1);
  }

  Index size() const { return rows.size(); }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    for (T& value : picked[row]) {
      value = detail::multiply_add(value - rows[row].max, inverse_temperatures[row],
                                   -rows[row].log_sum);
    }
  }
};

/// Adds d_logprob / temperature at each listed token. It follows a SoftmaxBackward that was given
/// no target, and the sum of the row's d_logprobs.
template <class T>
struct ListedBackward {
  static constexpr const char* name = "ListedBackward";
  MatrixView<T> d_logits{};
  Index first_token = 0;  ///< the id of column 0
  RaggedView<const Token> lists{};
  View<const T> inverse_temperatures{};
  View<const T> d_logprobs{};

  void check() const {
    detail::check_size(name, "offsets", lists.offsets, d_logits.rows + 1);
    detail::check_size(name, "inverse_temperatures", inverse_temperatures, d_logits.rows);
    detail::check_size(name, "d_logprobs", d_logprobs, lists.values.size());
  }

  Index size() const { return d_logits.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    for (Index i = lists.offsets[row]; i < lists.offsets[row + 1]; ++i) {
      const Index column = lists.values[i] - first_token;
      if (column >= 0 && column < d_logits.columns) {
        T& slope = d_logits(row, column);
        slope = detail::multiply_add(d_logprobs[i], inverse_temperatures[row], slope);
      }
    }
  }
};

/// Fills each row's list with the ids of its highest logits, highest first, and the lower id first
/// among equals. No list may be longer than a row.
template <class T>
struct TopTokens {
  static constexpr const char* name = "TopTokens";
  MatrixView<const T> logits{};
  RaggedView<Token> lists{};

  void check() const { detail::check_rows(name, "logits", logits, lists.rows(), logits.columns); }

  Index size() const { return logits.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const View<Token> top = lists[row];
    const T* values = logits.row(row);
    for (Index token = 0; token < logits.columns && !top.empty(); ++token) {
      if (token >= top.size() && !(values[token] > values[top[top.size() - 1]])) {
        continue;
      }
      Index place = token < top.size() ? token : top.size() - 1;
      for (; place > 0 && values[token] > values[top[place - 1]]; --place) {
        top[place] = top[place - 1];
      }
      top[place] = static_cast<Token>(token);
    }
  }
};

}  // namespace cohort::ops
