// Every setting of the program, and how YAML files and flags name them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/lora/config.hpp"
#include "cohort/optim/adamw.hpp"
#include "cohort/sample/sampler.hpp"

namespace cohort::cli {

/// docs/trainer.md says what each one means.
struct Config {
  std::string model;
  std::string adapter;
  std::string renderer;
  bool thinking = true;
  std::string backend = "cpu";
  int threads = 0;
  std::uint64_t seed = 0;

  std::string data;
  std::string test_data;
  std::string reward = "math";
  std::optional<double> truncated_reward;
  SamplingOptions sampling;

  Index steps = 100;
  Index prompts_per_step = 4;
  Index group_size = 8;
  std::string advantage = "grpo";
  std::string loss = "ppo";
  std::string aggregation;
  LoraConfig lora;
  AdamWOptions adamw;
  Index decay_steps = 0;
  Index micro_batch_tokens = 768;
  Index checkpoint_every = 25;
};

/// Where a run keeps the configuration that it resolved.
inline std::filesystem::path run_config_file(const std::filesystem::path& folder) {
  return folder / "config.yaml";
}

/// Sets a key from text: a YAML value, or for a key that takes a string, that string.
void set(Config& config, const std::string& key, const std::string& value);

/// Sets the keys of a YAML file, where `lora: {rank: 8}` is `lora.rank`.
void read_yaml(Config& config, const std::filesystem::path& path);

/// Each key with its value in YAML.
std::vector<std::pair<std::string, std::string>> settings_of(const Config& config);

/// A file that `read_yaml` reads back to the same values.
std::string to_yaml(const Config& config);

}  // namespace cohort::cli
