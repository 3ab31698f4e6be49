// Every loss of the policy, and the options of a loss, chosen at run time.
#pragma once

#include <string_view>
#include <variant>
#include <vector>

#include "cohort/core/spec.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/loss/supervised.hpp"
#include "cohort/loss/weighted.hpp"

namespace cohort {

/// A loss that holds any one of the library's losses of log-probs.
struct AnyLoss {
  std::variant<ClippedPolicy, Gspo, Gmpo, Cispo, Sapo, Topr, Dro, ImportanceSampling,
               PolicyGradient, Sft, Dpo>
      chosen{};

  LossTraits traits() const {
    return std::visit([](const auto& one) { return loss_traits(one); }, chosen);
  }

  template <Backend B, class T>
  LossResult<T> evaluate(B& backend, View<const T> logprobs, const BatchView<T>& batch,
                         const LossOptions& options, View<const T> entropies) const {
    return std::visit(
        [&](const auto& one) { return loss(backend, one, logprobs, batch, options, entropies); },
        chosen);
  }
};

namespace detail {

/// The keys of each loss are the names of its members.
template <class L>
AnyLoss make_loss(Spec& spec) {
  L made;
  if constexpr (requires { made.low; }) {
    spec("low", made.low);
    spec("high", made.high);
  }
  if constexpr (requires { made.dual_clip; }) {
    spec("dual_clip", made.dual_clip);
  }
  if constexpr (requires { made.tau_positive; }) {
    spec("tau_positive", made.tau_positive);
    spec("tau_negative", made.tau_negative);
  }
  if constexpr (requires { made.threshold; }) {
    spec("threshold", made.threshold);
  }
  if constexpr (requires { made.beta; }) {
    spec("beta", made.beta);
  }
  if constexpr (requires { made.label_smoothing; }) {
    spec("label_smoothing", made.label_smoothing);
  }
  return {spec.fill(made)};
}

inline Choices<AnyLoss (*)(Spec&)> losses() {
  return {{"ppo", make_loss<ClippedPolicy>},
          {"gspo", make_loss<Gspo>},
          {"gmpo", make_loss<Gmpo>},
          {"cispo", make_loss<Cispo>},
          {"sapo", make_loss<Sapo>},
          {"topr", make_loss<Topr>},
          {"dro", make_loss<Dro>},
          {"importance_sampling", make_loss<ImportanceSampling>},
          {"policy_gradient", make_loss<PolicyGradient>},
          {"sft", make_loss<Sft>},
          {"dpo", make_loss<Dpo>}};
}

}  // namespace detail

inline std::vector<std::string_view> loss_names() {
  std::vector<std::string_view> names;
  for (const auto& choice : detail::losses()) {
    names.push_back(choice.first);
  }
  return names;
}

/// From `name` or `name:key=value,…`, such as `ppo:low=0.2,high=0.28`. An unknown name or key is an
/// error that lists the known ones.
inline AnyLoss loss_by_name(std::string_view text) {
  Spec spec(text);
  return choose("loss", spec.name(), detail::losses())(spec);
}

inline Aggregation aggregation_by_name(std::string_view name) {
  return choose<Aggregation>("aggregation", name,
                             {{"token_mean", Aggregation::token_mean},
                              {"token_sum", Aggregation::token_sum},
                              {"seq_mean_token_sum", Aggregation::seq_mean_token_sum},
                              {"seq_mean_token_mean", Aggregation::seq_mean_token_mean},
                              {"seq_mean_token_sum_norm", Aggregation::seq_mean_token_sum_norm}});
}

/// The name is the estimator's, as in `k3:coefficient=0.001`.
inline KlPenalty kl_by_name(std::string_view text) {
  Spec spec(text);
  KlPenalty kl{.estimator = choose("KL estimator", spec.name(), choices_of(KlEstimator{}))};
  spec("coefficient", kl.coefficient);
  spec("k2_gradient", kl.k2_gradient);
  spec("ratio_weighted", kl.ratio_weighted);
  spec("max_ratio", kl.max_ratio);
  return spec.fill(kl);
}

/// The name is the level, as in `token:high=2`.
inline RolloutCorrection correction_by_name(std::string_view text) {
  Spec spec(text);
  RolloutCorrection correction;
  correction.level = choose<CorrectionLevel>("correction", spec.name(),
                                             {{"none", CorrectionLevel::none},
                                              {"token", CorrectionLevel::token},
                                              {"sequence", CorrectionLevel::sequence}});
  spec("low", correction.low);
  spec("high", correction.high);
  spec("zero_outside", correction.zero_outside);
  spec("divisor", correction.divisor);
  return spec.fill(correction);
}

}  // namespace cohort
