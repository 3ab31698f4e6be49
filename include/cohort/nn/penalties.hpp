// Lowers the logits of tokens that a sequence already has, for the length of one draw.
#pragma once

#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::detail {

/// What becomes of one token's logit: it is divided by `factor`, or if negative multiplied, and
/// then loses `shift`.
template <class T>
struct Penalty {
  Token token = 0;
  T factor = 1;
  T shift = 0;
  T logit = 0;  ///< where `Penalize` keeps what it was
};

/// The penalties of all rows, in the backend's memory. No token is listed twice in a row.
template <class T>
struct Penalties {
  View<Penalty<T>> values{};
  View<const Index> offsets{};  ///< empty if no row has any
};

/// Applies the penalties, or with `undo` puts the logits back.
template <class T>
struct Penalize {
  static constexpr const char* name = "Penalize";
  MatrixView<T> logits;
  Penalties<T> penalties;
  bool undo;

  void check() const { check_size(name, "offsets", penalties.offsets, logits.rows + 1); }
  Index size() const { return logits.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    for (Index i = penalties.offsets[row]; i < penalties.offsets[row + 1]; ++i) {
      Penalty<T>& penalty = penalties.values[i];
      T& logit = logits(row, penalty.token);
      if (undo) {
        logit = penalty.logit;
        continue;
      }
      penalty.logit = logit;
      logit = logit < 0 ? multiply_add(logit, penalty.factor, -penalty.shift)
                        : logit / penalty.factor - penalty.shift;
    }
  }
};

}  // namespace cohort::detail
