// The operators, estimator, loss and schedule that the settings name, checked against each other.
#pragma once

#include <string>

#include "cohort/advantage/pipeline.hpp"
#include "cohort/loss/by_name.hpp"
#include "cohort/optim/schedule.hpp"
#include "cohort/trainer/run/settings.hpp"

namespace cohort::detail {

struct Stages {
  explicit Stages(const Settings& settings)
      : estimator(estimators().add(settings.own.estimators).make(settings.advantage)),
        loss(losses().add(settings.own.losses).make(loss_name(settings))),
        schedule(schedule_by_name(settings.schedule, settings.steps)),
        loss_options{.max_length = settings.sampling.max_tokens, .entropy = settings.entropy} {
    const Registry<AnyOperator> known = cohort::operators().add(settings.own.operators);
    for (const std::string& stage : settings.operators) {
      require(known.contains(stage) || !estimators().add(settings.own.estimators).contains(stage),
              "'", stage, "' is an estimator; name it as advantage, not among the operators");
      operators.add(Spec(stage).name(), known.make(stage));
    }
    needs = operators.needs() | estimator.needs();
    if (!settings.aggregation.empty()) {
      loss_options.aggregation = aggregation_by_name(settings.aggregation);
    }
    if (!settings.kl.empty()) {
      loss_options.kl = kl_by_name(settings.kl);
      require(loss_options.kl.coefficient > 0 || settings.kl.starts_with('0'),
              "kl needs a coefficient, as in 0.01 or k3:coefficient=0.01");
    }
    if (!settings.correction.empty()) {
      loss_options.correction = correction_by_name(settings.correction);
      needs.old_logprobs = true;
    }
    check(settings);
  }

  /// For when the number of steps is known.
  void span(const Settings& settings) {
    schedule = schedule_by_name(settings.schedule, settings.steps);
    if (settings.steps > 0 && schedule(settings.steps - 1) == 0) {
      settings.say("note: the schedule ends at step ", schedule.steps,
                   ", and later steps learn nothing");
    }
  }

  bool uses_reference() const {
    return loss_options.kl.coefficient > 0 || loss.traits().uses_reference ||
           needs.reference_logprobs;
  }

  Pipeline operators;
  AnyEstimator estimator;
  AnyLoss loss;
  Schedule schedule;
  LossOptions loss_options;
  Needs needs;

 private:
  static std::string loss_name(const Settings& settings) {
    return !settings.loss.empty() ? settings.loss : settings.mode == "rl" ? "ppo" : settings.mode;
  }

  void check(const Settings& settings) const {
    const AdamW<> checked(settings.adamw);
    const LossTraits traits = loss.traits();
    require(traits.uses_pairs == (settings.mode == "dpo") &&
                (settings.mode == "rl" || !traits.uses_advantages),
            "the loss '", settings.loss, "' does not suit mode ", settings.mode);
    require(settings.kl_target == 0 || (settings.kl_target > 0 && loss_options.kl.coefficient > 0),
            "kl_target must be above 0, and needs kl for the first coefficient");
    require(needs.teacher_logprobs != settings.teacher.empty(),
            "a teacher model and a stage that learns from one, such as advantage "
            "on_policy_distill, go together; set both or neither");
    require(!settings.names_reference_folder() || uses_reference(),
            "reference names an adapter, which nothing would use; set kl, or mode to dpo");
    if (needs.values) {
      settings.say("note: the trainer has no critic, so ", Spec(settings.advantage).name(),
                   " takes every value as 0");
    }
  }
};

}  // namespace cohort::detail
