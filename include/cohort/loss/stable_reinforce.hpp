// REINFORCE with score centring, which stays stable where the sampler and the trainer differ.
#pragma once

#include <cmath>
#include <string_view>
#include <utility>

#include "cohort/loss/loss.hpp"

namespace cohort {
namespace detail {

/// −A·ℓ + coefficient·KL
struct ReinforceWithKl {
  double coefficient;
  bool k3;

  template <class T>
  COHORT_HOST_DEVICE TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const TokenLoss<T> ratio = k3 ? bounded_exp(token.log_ratio) : TokenLoss<T>{1, 0};
    return {T(coefficient) * (ratio.value - 1 - token.log_ratio) - token.advantage * token.logprob,
            T(coefficient) * (ratio.slope - 1) - token.advantage};
  }
};

/// A·E log π(v). It writes every element of `gradient`, which is [tokens, 1 + top] as `logprobs`
/// is.
template <class T>
struct CentringTerm {
  LossRows rows;
  MatrixView<const T> logprobs;
  MatrixView<const T> sampler;
  View<const T> advantages;
  View<const T> own_gradient;
  MatrixView<T> gradient;

  /// The chance of the tokens that were not recorded. It is kept above 0, for its log.
  COHORT_HOST_DEVICE double tail(const T* recorded) const {
    double rest = 1;
    for (Index i = 0; i < sampler.columns; ++i) {
      rest -= std::exp(double{recorded[i]});
    }
    return (rest < 0 ? 0 : rest) + 1e-6;
  }

  COHORT_HOST_DEVICE double token(Index t, double weight) const {
    const T* trainer = logprobs.row(t) + 1;
    const double sampler_tail = tail(sampler.row(t));
    const double trainer_tail = tail(trainer);
    double sum = sampler_tail * std::log(trainer_tail);
    for (Index i = 0; i < sampler.columns; ++i) {
      const double chance = std::exp(double{sampler(t, i)});
      const double pull = sampler_tail / trainer_tail * std::exp(double{trainer[i]});
      gradient(t, 1 + i) = T(weight * (chance - pull));
      sum += chance * trainer[i];
    }
    return weight * sum;
  }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    double sum = 0;
    for (Index t = rows.begin(row); t < rows.end(row); ++t) {
      for (Index i = 0; i < gradient.columns; ++i) {
        gradient(t, i) = i == 0 ? own_gradient[t] : T(0);
      }
      sum += rows.trained(row, t) ? token(t, advantages[t] * rows.shares[row].weight) : 0;
    }
    rows.stats[row] = {.loss = sum, .policy_loss = sum};
  }
};

template <class T>
struct FirstColumn {
  MatrixView<const T> from;
  View<T> to;

  COHORT_HOST_DEVICE void operator()(Index t) const { to[t] = from(t, 0); }
};

}  // namespace detail

/// −A·(ℓ − E log π(v)) + kl_coefficient·KL, for v drawn from the sampler (arXiv 2609.20807). KL is
/// from the sampler: −log ρ with `k1`, and ρ − 1 − log ρ with `k3`.
///
/// The expectation is over the sampler's `top` likeliest tokens, with the rest as one outcome. So
/// the model's log-probs are [tokens, 1 + top]: each token's own, then those of the tokens in the
/// batch's `top_logprobs`. Where sampler and trainer agree, the centring has no gradient. A batch
/// with no `top` leaves it out, and is refused unless they agree.
struct StableReinforce {
  static constexpr std::string_view name = "stable_reinforce";

  double kl_coefficient = 0.01;
  KlEstimator kl_estimator = KlEstimator::k1;

  void fields(auto& visit) {
    visit("kl_coefficient", kl_coefficient);
    visit("kl_estimator", kl_estimator);
  }

  void check() const {
    detail::check_at_least("stable_reinforce: kl_coefficient", kl_coefficient, 0);
    require(kl_estimator == KlEstimator::k1 || kl_estimator == KlEstimator::k3,
            "stable_reinforce: kl_estimator must be k1 or k3");
  }

  template <Backend B, class T>
  LossResult<T> evaluate(B& backend, View<const T> logprobs, const BatchView<T>& batch,
                         const LossOptions& options, View<const T> entropies) const {
    require(options.correction.level == CorrectionLevel::none,
            "stable_reinforce: the centring replaces the rollout correction; leave that off");
    const detail::ReinforceWithKl policy{kl_coefficient, kl_estimator == KlEstimator::k3};
    if (batch.top == 0) {
      LossResult<T> plain =
          detail::policy_loss(backend, policy, logprobs, batch, options, entropies);
      require(!(std::abs(plain.stats().log_ratio_sum) > 0),
              "stable_reinforce: the sampler's log-probs differ from the trainer's, so the "
              "centring needs top_logprobs; train on fresh rows, or choose another loss");
      return plain;
    }
    require(batch.top > 0 && logprobs.size() % (1 + batch.top) == 0,
            "stable_reinforce: ", logprobs.size(), " log-probs are not rows of 1 + ", batch.top);
    const MatrixView<const T> scored = as_matrix(logprobs, 1 + batch.top);
    Buffer<T> own(backend, scored.rows);
    if (!own.empty()) {
      backend.for_each(scored.rows, detail::FirstColumn<T>{scored, view(own)});
    }
    const LossResult<T> plain =
        detail::policy_loss(backend, policy, view(std::as_const(own)), batch, options, entropies);

    detail::LossFrame frame(backend, batch.layout, scored.rows,
                            options.aggregation.value_or(Aggregation::token_mean), options);
    frame.need("top_logprobs", batch.top_logprobs, scored.rows * batch.top);
    Buffer<T> gradient(backend, logprobs.size());
    detail::for_each_row(
        backend, batch.layout,
        detail::CentringTerm<T>{frame.rows(), scored, as_matrix(batch.top_logprobs, batch.top),
                                batch.advantages, plain.gradient(),
                                as_matrix(view(gradient), scored.columns)});
    Buffer<T> entropy_gradient(backend, plain.entropy_gradient().size());
    copy(backend, view(entropy_gradient), plain.entropy_gradient(), Direction::within_backend);
    LossStats stats = plain.stats();
    stats += frame.total(backend);
    return {stats, std::move(gradient), std::move(entropy_gradient)};
  }
};

}  // namespace cohort
