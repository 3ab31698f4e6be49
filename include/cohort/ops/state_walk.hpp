// The order in which a recurrent op takes its rows, and where its states are.
#pragma once

#include "cohort/core/ragged.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// Rows that are consecutive tokens of one sequence, through which a state is carried.
template <class T>
struct StateSpan {
  Index first_row = 0;
  Index rows = 0;
  const T* from = nullptr;  ///< the state that it starts from; null for zeros
  T* to = nullptr;  ///< receives the state that it ends with, unless null. It may be `from`.
  Index adds = 0;   ///< if 1, that state is added to `to`
};

/// A lane's spans run in turn, and may read what those before them wrote. Lanes run side by side.
/// A row that is in no span gets unspecified results.
template <class T>
struct StateWalk {
  RaggedView<const StateSpan<T>> lanes{};
  Index offset = 0;       ///< of the op's own values within each state
  bool reversed = false;  ///< a span's rows are taken from the last to the first

  COHORT_HOST_DEVICE Index row(const StateSpan<T>& span, Index step) const {
    return span.first_row + (reversed ? span.rows - 1 - step : step);
  }

  /// Value `i` of the state that a span starts from.
  COHORT_HOST_DEVICE T start(const StateSpan<T>& span, Index i) const {
    return span.from != nullptr ? span.from[offset + i] : 0;
  }

  /// Passes on value `i` of the state that it ends with.
  COHORT_HOST_DEVICE void end(const StateSpan<T>& span, Index i, T value) const {
    if (span.to != nullptr) {
      span.to[offset + i] = span.adds != 0 ? span.to[offset + i] + value : value;
    }
  }
};

}  // namespace cohort::ops
