// What a loss sees of one token, and what it gives back.
#pragma once

#include <cmath>
#include <concepts>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"

namespace cohort {

template <class T>
struct PolicyToken {
  T logprob{};    ///< ℓ, under the weights being trained.
  T log_ratio{};  ///< log ρ = ℓ − ℓ_old.
  T advantage{};

  // Only for a loss with a `row_term`: means over the row's trained tokens.
  T row_mean{};  ///< Of `row_term`.
  T row_advantage{};

  Index index = 0;  ///< Among the batch's tokens, for a loss that holds arrays of its own.
};

/// A token's loss, and the derivative of its row's summed loss by this token's log-prob.
template <class T>
struct TokenLoss {
  T value{};
  T slope{};
  bool clipped = false;
};

/// A trivially copyable function of one token, which runs on the backend. It may also have
///
///     T row_term(const PolicyToken<T>&) const;   // averaged over the row into `row_mean`
///     LossTraits traits() const;
///     void check() const;
template <class L, class T = float>
concept PolicyLoss = requires(const L& loss, const PolicyToken<T>& token) {
  { loss(token) } -> std::same_as<TokenLoss<T>>;
};

namespace detail {

template <class T>
COHORT_HOST_DEVICE T clamp(T value, T low, T high) {
  const T raised = value < low ? low : value;
  return raised > high ? high : raised;
}

inline void check_band(const char* owner, double low, double high) {
  require(low >= 0 && low <= high, owner, ": low is ", low, " and high is ", high,
          "; set 0 <= low <= high");
}

}  // namespace detail

/// exp(x) and its derivative, with x held within ±20 so that a stale row cannot overflow.
template <class T>
COHORT_HOST_DEVICE TokenLoss<T> bounded_exp(T x) {
  const T bounded = detail::clamp(x, T(-20), T(20));
  const T value = std::exp(bounded);
  return {value, bounded == x ? value : T(0)};
}

}  // namespace cohort
