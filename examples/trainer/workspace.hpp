// What every command that uses a model starts with: its files, the data as tokens, and an engine.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cohort/data/prompts.hpp"
#include "cohort/rollout/attempts.hpp"
#include "config.hpp"
#include "engine.hpp"

namespace cohort::cli {

/// The weights are loaded last, so that a fault in the data is reported at once.
class Workspace {
 public:
  /// Fetches the model's files.
  explicit Workspace(const Config& config);

  /// The rows of a file as prompts, checked against the model.
  std::vector<Problem> problems(const std::string& path);

  /// The rows of a file as whole sequences, checked against the model.
  std::vector<std::vector<Token>> transcripts(const std::string& path);

  const Tokenizer& tokenizer() { return encoder_.tokenizer(); }
  bool has_tokenizer() const;

  /// Loads the weights, and the adapter if the config names one.
  std::unique_ptr<Engine> load_engine();

 private:
  Config config_;
  std::filesystem::path folder_;
  ModelConfig model_;
  RowEncoder encoder_;
};

}  // namespace cohort::cli
