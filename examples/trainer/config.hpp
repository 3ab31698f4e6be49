// Every setting of the program, and how YAML files and flags name them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/data/load.hpp"
#include "cohort/io/remote/options.hpp"
#include "cohort/lora/config.hpp"
#include "cohort/optim/adamw.hpp"
#include "cohort/sample/sampler.hpp"
#include "cohort/train/update_options.hpp"

namespace cohort::cli {

/// One file's name, or a list of them.
struct Files {
  std::vector<std::string> names;
};

/// docs/trainer.md says what each one means.
struct Config {
  std::string model;
  std::string revision;
  std::string model_mode = "fp32";
  std::string adapter;
  std::string renderer;
  bool thinking = true;
  std::string end_of_turn = "auto";
  std::string backend = "cpu";
  int threads = 0;
  Index tensor_parallel = 1;
  std::uint64_t seed = 0;

  Files data;
  Files test_data;
  double test_fraction = 0;
  std::string split = "prompt";
  Index max_rows = 0;
  Index max_test_rows = 0;
  Index max_prompt_tokens = 0;
  std::string system;
  bool shuffle = true;
  DatasetOptions dataset;
  std::string delimiter;
  std::string decimal;

  std::string reward = "math";
  std::vector<std::string> rewards;
  std::string turn_reward;
  std::optional<double> truncated_reward;
  std::vector<std::string> tools;
  Index max_turns = 0;
  Index context = 0;
  bool step_wise = false;
  double timeout_seconds = 60;
  Index concurrency = 1;
  SamplingOptions sampling;
  RemoteOptions engine;
  std::string engine_folder;
  double engine_max_gap = 0.25;
  Index run_ahead = 0;

  std::string mode = "rl";
  Index steps = 100;
  Index prompts_per_step = 4;
  Index group_size = 8;
  Index resample_rounds = 0;
  Index updates_per_rollout = 1;
  std::vector<std::string> operators;
  std::string advantage = "grpo";
  std::string teacher;
  std::string teacher_revision;
  std::string teacher_adapter;
  std::string reference = "start";
  std::string loss;
  std::string aggregation;
  std::string kl;
  double kl_target = 0;
  double entropy = 0;
  std::string correction;
  LoraConfig lora;
  AdamWOptions adamw;
  std::string schedule = "constant";
  Index micro_batch_tokens = kMicroBatchTokens;
  Index memory_mb = 0;
  bool reuse_activations = true;

  Index checkpoint_every = 25;
  Index keep_checkpoints = 2;
  Index eval_every = 0;
  Index eval_samples = 1;
  double eval_temperature = 0;

  // Flags that hold for one command, and are never stored.
  bool allow_other_base = false;
  bool allow_new_data = false;

  bool names_reference_folder() const { return reference != "start" && reference != "base"; }
};

inline constexpr std::string_view kResolvedHeading = "# Written by cohort train.";

/// Where a run keeps the configuration that it resolved.
inline std::filesystem::path run_config_file(const std::filesystem::path& folder) {
  return folder / "config.yaml";
}

/// Sets a key from text: a YAML value, or for a key that takes a string, that string.
void set(Config& config, const std::string& key, const std::string& value);

/// Sets the keys of a YAML file, where `lora: {rank: 8}` is `lora.rank`.
void read_yaml(Config& config, const std::filesystem::path& path);

/// Checks the ranges of the numbers that the library does not check itself.
void check(const Config& config);

/// Makes the names of files absolute, so that a run resumes from any folder.
void resolve_paths(Config& config);

/// Each key with its value in YAML, and without the secrets that a URL may hold.
std::vector<std::pair<std::string, std::string>> settings_of(const Config& config);

/// A file that `read_yaml` reads back to the same values.
std::string to_yaml(const Config& config);

}  // namespace cohort::cli
