// The configured models, found and measured before any is loaded.
#pragma once

#include <filesystem>

#include "cohort/model/config.hpp"
#include "cohort/sample/sampler.hpp"
#include "config.hpp"
#include "service/checkpoints.hpp"
#include "service/training_queue.hpp"

namespace cohort::server {

struct ModelPlan {
  std::vector<std::string> names{};  ///< its own, then its aliases
  std::filesystem::path folder{};
  ModelConfig config{};    ///< its name is the hub id, or the folder's full path
  std::string revision{};  ///< as it is configured
  std::string renderer{};
  std::string date{};  ///< for its chat template

  // Its shares of the memory budget.
  Batching batching{};
  SamplerOptions sampler{};
  Index activation_bytes = 0;
  PassRoom passes{};
  Index adapter_bytes = 0;
};

/// Fetches the models. Refuses a name that contradicts its model, and a budget that is too small.
/// A hub's model without a `revision` is at the commit that the state last served.
std::vector<ModelPlan> plan_models(const Config&, Database& state);

/// Whether it is a hub's model for which the state has no commit, and no runs.
bool is_unpinned(const ServedModel&, Database& state);

/// Notes in the state which weights are served. Runs that record none are taken to be of these.
void record_base(const ModelPlan&, const Config&, Database& state);

/// Throws an OtherBaseError unless the checkpoint was trained on the model's weights.
void check_base(const Saved&, const ModelConfig&);

}  // namespace cohort::server
