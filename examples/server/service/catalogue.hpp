// The configured models, found and measured before any is loaded.
#pragma once

#include <filesystem>

#include "cohort/model/config.hpp"
#include "config.hpp"

namespace cohort::server {

struct ModelPlan {
  std::vector<std::string> names{};  ///< its own, then its aliases
  std::filesystem::path folder{};
  ModelConfig config{};  ///< its name is the hub id, or the folder's full path
  std::string renderer{};

  // Its shares of the memory budget.
  Batching batching{};
  Index activation_bytes = 0;
  Index adapter_bytes = 0;
};

/// Fetches the models. Refuses a name that contradicts its model, and a budget that is too small.
std::vector<ModelPlan> plan_models(const Config&);

}  // namespace cohort::server
