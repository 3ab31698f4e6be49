// The definitions of trainer/load.hpp.
#pragma once

#include "cohort/trainer/load.hpp"
#include "cohort/trainer/run/limits.hpp"

namespace cohort {

// NOLINTBEGIN(misc-definitions-in-headers): see COHORT_DEFINITION
COHORT_DEFINITION ModelFiles fetch_files(const RunConfig& config) {
  const detail::Workspace workspace{detail::Settings(config)};
  return {workspace.folder(), workspace.model()};
}

COHORT_DEFINITION PlannedEngine load_for_training(const RunConfig& config, Index longest_row) {
  const detail::Settings settings(detail::with_training_mode(config));
  detail::Workspace workspace(settings);
  const MemoryPlan limits = detail::plan_limits(settings, workspace, longest_row);
  return {workspace.load_engine(limits), limits.update};
}

COHORT_DEFINITION std::unique_ptr<Engine> load_for_sampling(const RunConfig& config) {
  detail::Workspace workspace{detail::Settings(config)};
  workspace.allow_stop_strings();
  return workspace.load_engine(std::nullopt);
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace cohort
