// The critic's loss.
#pragma once

#include <utility>

#include "cohort/loss/loss.hpp"

namespace cohort {
namespace detail {

/// The policy pass runs this with v for ℓ, v − v_old for log ρ, and the return for A.
struct ValueError {
  double clip;

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const T plain = token.logprob - token.advantage;
    const T held = plain + (clamp(token.log_ratio, T(-clip), T(clip)) - token.log_ratio);
    if (held * held > plain * plain) {
      return {held * held / 2, T(0), true};
    }
    return {plain * plain / 2, plain};
  }
};

}  // namespace detail

/// ½·max((v − R)², (clip(v, v_old ± clip) − R)²), with the batch's `values` as v_old and its
/// `returns` as R. Pass the critic's predictions v to `loss`, in the place of log-probs.
struct ClippedValue {
  double clip = 0.5;

  static LossTraits traits() { return {.uses_advantages = false, .uses_ratio = false}; }

  void check() const { detail::check_at_least("value: clip", clip, 0); }

  template <Backend B, class T>
  LossResult<T> evaluate(B& backend, View<const T> predictions, const BatchView<T>& batch,
                         const LossOptions& options, View<const T>) const {
    require(options.kl.coefficient == 0 && options.entropy == 0 &&
                options.correction.level == CorrectionLevel::none,
            "value: kl, entropy and correction belong to the policy's loss; leave them off");
    const Index tokens = predictions.size();
    detail::LossFrame frame(backend, batch.layout, tokens,
                            options.aggregation.value_or(Aggregation::token_mean), options);
    frame.need("values", batch.values, tokens);
    frame.need("returns", batch.returns, tokens);
    Buffer<T> gradient(backend, tokens);
    const detail::PolicyTerm<detail::ValueError, T> term{
        {clip}, {}, frame.rows(), predictions, batch.values, {}, batch.returns, view(gradient)};
    detail::for_each_row(backend, batch.layout, term);
    return {frame.total(backend), std::move(gradient)};
  }
};

}  // namespace cohort
