// What every command that uses a model starts with: its files, the data, and an engine.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cohort/data/prompts.hpp"
#include "cohort/train/memory.hpp"
#include "config.hpp"
#include "engine.hpp"
#include "external.hpp"

namespace cohort::cli {

/// The canonical rows of a file, read as the config says, with its system message.
Dataset<Row> open_rows(const Config& config, const std::string& path);

/// The weights are loaded last, so that a fault in the data is reported at once.
class Workspace {
 public:
  /// Fetches the model's files. `tools` are described in every conversation.
  explicit Workspace(const Config& config, std::vector<ToolSpec> tools = {});

  const ModelConfig& model() const { return model_; }
  const std::filesystem::path& folder() const { return folder_; }
  RowEncoder& encoder() { return encoder_; }
  bool has_tokenizer() const;

  /// Loads the weights, and the adapter if the config names one.
  std::unique_ptr<Engine> load_engine();

  /// Loads the weights alone, for a run with these limits.
  std::unique_ptr<Engine> load_engine(const MemoryPlan& limits);

  /// The external engine that the config names, or null.
  std::unique_ptr<External> reach_external();

 private:
  std::function<std::string_view(Token)> token_bytes();

  Config config_;
  std::filesystem::path folder_;
  ModelConfig model_;
  RowEncoder encoder_;
};

}  // namespace cohort::cli
