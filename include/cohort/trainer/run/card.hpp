// What a run says of itself in its adapter's model card.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "cohort/train/model_card.hpp"
#include "cohort/train/report.hpp"
#include "cohort/trainer/run/reward_names.hpp"
#include "cohort/trainer/run/yaml.hpp"

namespace cohort::detail {

/// A card is made to be published, so it names no folder, command or address of this machine.
inline RunConfig for_publishing(RunConfig config) {
  const auto shorten = [](std::string& name) {
    const std::filesystem::path path(name);
    name = path.is_absolute() ? (path / "").parent_path().filename().string() : name;
  };
  const auto keep_kind = [](std::string& stage) {
    if (const std::string_view file = reward_file_of(stage); !file.empty()) {
      stage.replace(file.data() - stage.data(), file.size(),
                    std::filesystem::path(file).filename());
    }
    const std::size_t start = name_start(stage);
    const std::string kind = kind_of(stage);
    if (const auto python = python_name(stage.substr(start)); python && kind != "exec") {
      stage.replace(start, python->file.size(), std::filesystem::path(python->file).filename());
    } else if (kind == "exec" || kind == "mcp" || kind == "judge" ||
               stage.find('/') != std::string::npos) {
      stage = concat(stage.substr(0, start), kind, ":...");
    }
  };
  for (std::string* name : {&config.model, &config.adapter, &config.teacher,
                            &config.teacher_adapter, &config.reference, &config.renderer}) {
    shorten(*name);
  }
  std::ranges::for_each(config.data.names, shorten);
  std::ranges::for_each(config.test_data.names, shorten);
  keep_kind(config.reward);
  keep_kind(config.turn_reward);
  std::ranges::for_each(config.rewards, keep_kind);
  std::ranges::for_each(config.tools, keep_kind);
  config.engine = {.kind = config.engine.kind};
  config.threads = 0;
  return config;
}

/// It has the main settings and all that differ from their defaults.
inline ModelCard card_of(const RunConfig& config, const Report& report, Index steps) {
  const RunConfig shown = for_publishing(config);
  ModelCard card{.base = shown.model,
                 .revision = shown.revision,
                 .method = shown.mode == "rl" ? Spec(shown.advantage).name() : shown.mode,
                 .steps = steps};
  const std::vector<std::string> always{"mode",      "prompts_per_step", "learning_rate",
                                        "lora.rank", "lora.alpha",       "lora.targets"};
  const bool has_one_reward = shown.mode == "rl" && shown.rewards.empty();
  const auto defaults = settings_of({});
  for (const auto& setting : settings_of(shown)) {
    if (std::ranges::count(defaults, setting) == 0 ||
        std::ranges::count(always, setting.first) > 0 ||
        (has_one_reward && setting.first == "reward")) {
      card.settings.push_back(setting);
    }
  }

  const Curves curves(report.metrics);
  const auto add = [&](const std::string& name, const std::string& key, bool percent = false) {
    const auto text = [&](const CurvePoint& point) {
      return concat(metric_text(point.value, percent, 3), " at step ", rounded(point.step, 16));
    };
    if (const auto curve = curves[key]; !curve.empty()) {
      card.results.push_back({name, text(curve.front()), text(curve.back())});
    }
  };
  add("Test accuracy", "accuracy", true);
  add("Test reward", "test_reward_mean");
  for (const Chart& part : part_charts(curves)) {
    add("Test reward: " + part.title, "test_" + part.lines.front().key);
  }
  add("Test NLL, for each token", "test_nll");
  add("Test pairs with the chosen reply the likelier", "test_chosen_share", true);
  shown.mode == "rl" ? add("Training reward", "reward_mean") : add("Training loss", "loss");
  return card;
}

}  // namespace cohort::detail
