// Every loss of the policy, and the options of a loss, chosen at run time.
#pragma once

#include <string>
#include <string_view>

#include "cohort/core/registry.hpp"
#include "cohort/loss/any_loss.hpp"
#include "cohort/loss/stable_reinforce.hpp"
#include "cohort/loss/supervised.hpp"
#include "cohort/loss/weighted.hpp"

namespace cohort {

/// The library's losses of log-probs. Add your own to the result.
inline Registry<AnyLoss> losses() {
  Registry<AnyLoss> known("loss");
  const auto add = [&](const auto&... each) { (known.add(std::string(each.name), each), ...); };
  add(ClippedPolicy{}, Gspo{}, Gmpo{}, Cispo{}, Sapo{}, Topr{}, Dro{}, ImportanceSampling{},
      PolicyGradient{}, StableReinforce{}, Sft{}, Dpo{});
  return known;
}

/// From `name` or `name:key=value,…`, such as `ppo:low=0.2,high=0.28`. An unknown name or key is an
/// error that lists the known ones.
inline AnyLoss loss_by_name(std::string_view text, const Registry<AnyLoss>& known = losses()) {
  return known.make(text);
}

inline Aggregation aggregation_by_name(std::string_view name) {
  return choose<Aggregation>("aggregation", name,
                             {{"token_mean", Aggregation::token_mean},
                              {"token_sum", Aggregation::token_sum},
                              {"seq_mean_token_sum", Aggregation::seq_mean_token_sum},
                              {"seq_mean_token_mean", Aggregation::seq_mean_token_mean},
                              {"seq_mean_token_sum_norm", Aggregation::seq_mean_token_sum_norm}});
}

/// The name is the estimator's, as in `k3:coefficient=0.001`. A number alone is k3's coefficient.
inline KlPenalty kl_by_name(std::string_view text) {
  Spec spec(text.find_first_of("0123456789.-") == 0 ? concat("k3:coefficient=", text)
                                                    : std::string(text));
  return spec.fill(
      KlPenalty{.estimator = choose("KL estimator", spec.name(), choices_of(KlEstimator{}))});
}

/// The name is the level, as in `token:high=2`.
inline RolloutCorrection correction_by_name(std::string_view text) {
  Spec spec(text);
  const Choices<CorrectionLevel> levels{{"none", CorrectionLevel::none},
                                        {"token", CorrectionLevel::token},
                                        {"sequence", CorrectionLevel::sequence}};
  return spec.fill(RolloutCorrection{.level = choose("correction", spec.name(), levels)});
}

}  // namespace cohort
