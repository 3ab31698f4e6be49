// Reads a Hugging Face config.json, and refuses what the decoder would compute wrongly.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cohort/io/families/llama.hpp"
#include "cohort/io/families/qwen2.hpp"
#include "cohort/io/families/qwen3.hpp"
#include "cohort/text/end_tokens.hpp"

namespace cohort {
namespace detail {

inline ModelConfig read_family(const ConfigFile& file) {
  const std::map<std::string, ModelConfig (*)(const ConfigFile&)> families{
      {"llama", read_llama}, {"qwen2", read_qwen2}, {"qwen3", read_qwen3}};
  const auto type = file.get<std::string>("model_type");
  std::vector<Json> types;
  for (const auto& family : families) {
    types.emplace_back(family.first);
  }
  file.allow("model_type", types);
  // With the last two, transformers reads other files than the usual ones.
  for (const char* key : {"quantization_config", "auto_map", "attention_chunk_size",
                          "configuration_files", "transformers_weights"}) {
    file.allow(key);
  }
  file.allow("per_layer_config", {Json::object()});
  file.allow("is_causal", {true});
  file.allow("rope_interleaved", {false});
  file.allow("use_mrope", {false});
  return families.at(type)(file);
}

/// The hub's cache keeps a commit's files in models--NAME/snapshots/COMMIT.
inline std::string commit_in(const std::filesystem::path& folder) {
  const std::filesystem::path own = std::filesystem::canonical(folder);
  const bool cached = own.parent_path().filename() == "snapshots" &&
                      own.parent_path().parent_path().filename().string().starts_with("models--");
  return cached ? own.filename().string() : "";
}

}  // namespace detail

/// The config of a model folder. The end tokens are those of generation_config.json and of
/// config.json together. The sampling defaults of generation_config.json are not used.
inline ModelConfig read_model_config(const std::filesystem::path& folder) {
  const std::string what = (folder / "config.json").string();
  ModelConfig config = detail::read_family({read_json(what), what});
  config.name = folder.string();
  config.commit = detail::commit_in(folder);
  config.end_tokens = detail::read_end_tokens(folder);
  detail::with_place([&] { detail::check_config(config); }, what, ": ");
  return config;
}

}  // namespace cohort
