// A model for a training loop of your own, fetched and sized just as a Trainer's is. Include
// cohort.hpp.
#pragma once

#include <filesystem>
#include <memory>

#include "cohort/trainer/options.hpp"

namespace cohort {

struct ModelFiles {
  std::filesystem::path folder{};
  ModelConfig config{};
};

/// Fetches the files of `config.model`, and loads no weight.
ModelFiles fetch_files(const RunConfig& config);

struct PlannedEngine {
  std::unique_ptr<Engine> engine{};  ///< with no adapter yet
  UpdateOptions update{};            ///< with the sizes that its memory allows
};

/// Loads the weights, with room for the steps that the settings describe. `longest_row` is that of
/// the prompts or examples, or 0 if it is not known.
PlannedEngine load_for_training(const RunConfig& config, Index longest_row);

/// Loads the weights to sample and score alone. The engine has no adapter yet.
std::unique_ptr<Engine> load_for_sampling(const RunConfig& config);

}  // namespace cohort
