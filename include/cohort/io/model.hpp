// Loads a model from a Hugging Face folder or the hub.
#pragma once

#include <filesystem>
#include <string>

#include "cohort/io/hub.hpp"
#include "cohort/io/model_folder.hpp"

namespace cohort {

struct ModelOptions {
  ModelMode mode = ModelMode::fp32;
  HubOptions hub{};
  Index context = 0;  ///< the most tokens in a sequence; 0 for the model's own
};

/// Loads a model from a folder, or by hub id, split over `ranks`.
template <class T = float, Backend B, Communicator C>
Model<T> load_model(B& backend, const C& ranks, const std::string& id_or_folder,
                    const ModelOptions& options = {}) {
  const std::filesystem::path folder = fetch_model(id_or_folder, options.hub);
  ModelConfig config = read_model_config(folder);
  config.name = id_or_folder;
  config.mode = options.mode;
  set_context(config, options.context);
  return load_weights<T>(backend, ranks, folder, config);
}

/// The same in one process.
template <class T = float, Backend B>
Model<T> load_model(B& backend, const std::string& id_or_folder, const ModelOptions& options = {}) {
  return load_model<T>(backend, AnyCommunicator<>(), id_or_folder, options);
}

}  // namespace cohort
