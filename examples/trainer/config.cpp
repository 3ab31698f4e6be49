#include "config.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <variant>

#include "cohort/data/text_file.hpp"
#include "cohort/sys/secrets.hpp"
#include "yaml_values.hpp"

namespace cohort::cli {
namespace {

constexpr int kConfigFormat = 2;

struct Key {
  const char* name;
  std::variant<std::string*, bool*, int*, Index*, std::uint64_t*, double*, std::optional<double>*,
               std::vector<std::string>*, std::vector<Token>*, Files*>
      value;
  std::optional<Index> least{};
};

std::vector<Key> keys_of(Config& config) {
  return {{"mode", &config.mode},
          {"model", &config.model},
          {"revision", &config.revision},
          {"model_mode", &config.model_mode},
          {"adapter", &config.adapter},
          {"renderer", &config.renderer},
          {"thinking", &config.thinking},
          {"end_of_turn", &config.end_of_turn},
          {"backend", &config.backend},
          {"threads", &config.threads},
          {"tensor_parallel", &config.tensor_parallel, 1},
          {"seed", &config.seed},
          {"data", &config.data},
          {"test_data", &config.test_data},
          {"test_fraction", &config.test_fraction},
          {"split", &config.split},
          {"max_rows", &config.max_rows, 0},
          {"max_test_rows", &config.max_test_rows, 0},
          {"max_prompt_tokens", &config.max_prompt_tokens, 0},
          {"system", &config.system},
          {"shuffle", &config.shuffle},
          {"streaming", &config.dataset.streaming},
          {"preprocessor", &config.dataset.preprocessor},
          {"reward", &config.reward},
          {"rewards", &config.rewards},
          {"turn_reward", &config.turn_reward},
          {"truncated_reward", &config.truncated_reward},
          {"tools", &config.tools},
          {"max_turns", &config.max_turns, 0},
          {"context", &config.context, 0},
          {"step_wise", &config.step_wise},
          {"timeout_seconds", &config.timeout_seconds},
          {"concurrency", &config.concurrency, 1},
          {"max_tokens", &config.sampling.max_tokens, 1},
          {"temperature", &config.sampling.temperature},
          {"top_k", &config.sampling.top_k},
          {"top_p", &config.sampling.top_p},
          {"min_p", &config.sampling.min_p},
          {"ignore_eos", &config.sampling.ignore_eos},
          {"stop_tokens", &config.sampling.stop_tokens},
          {"stop_strings", &config.sampling.stop_strings},
          {"steps", &config.steps, 0},
          {"prompts_per_step", &config.prompts_per_step, 1},
          {"group_size", &config.group_size, 1},
          {"resample_rounds", &config.resample_rounds, 0},
          {"updates_per_rollout", &config.updates_per_rollout, 1},
          {"run_ahead", &config.run_ahead, 0},
          {"operators", &config.operators},
          {"advantage", &config.advantage},
          {"teacher", &config.teacher},
          {"teacher_revision", &config.teacher_revision},
          {"teacher_adapter", &config.teacher_adapter},
          {"reference", &config.reference},
          {"loss", &config.loss},
          {"aggregation", &config.aggregation},
          {"kl", &config.kl},
          {"kl_target", &config.kl_target},
          {"entropy", &config.entropy},
          {"correction", &config.correction},
          {"learning_rate", &config.adamw.learning_rate},
          {"schedule", &config.schedule},
          {"weight_decay", &config.adamw.weight_decay},
          {"max_gradient_norm", &config.adamw.max_gradient_norm},
          {"micro_batch_tokens", &config.micro_batch_tokens, 1},
          {"memory_mb", &config.memory_mb, 0},
          {"reuse_activations", &config.reuse_activations},
          {"checkpoint_every", &config.checkpoint_every, 0},
          {"keep_checkpoints", &config.keep_checkpoints, 0},
          {"eval_every", &config.eval_every, 0},
          {"eval_samples", &config.eval_samples, 1},
          {"eval_temperature", &config.eval_temperature},
          {"adam.beta1", &config.adamw.beta1},
          {"adam.beta2", &config.adamw.beta2},
          {"adam.epsilon", &config.adamw.epsilon},
          {"lora.rank", &config.lora.rank},
          {"lora.alpha", &config.lora.alpha},
          {"lora.rslora", &config.lora.rslora},
          {"lora.targets", &config.lora.targets},
          {"engine.kind", &config.engine.kind},
          {"engine.url", &config.engine.url},
          {"engine.model", &config.engine.model},
          {"engine.folder", &config.engine_folder},
          {"engine.connections", &config.engine.connections},
          {"engine.timeout_seconds", &config.engine.timeout_seconds},
          {"engine.retries", &config.engine.retries},
          {"engine.retry_seconds", &config.engine.retry_seconds},
          {"engine.processed_logprobs", &config.engine.processed_logprobs},
          {"engine.max_gap", &config.engine_max_gap},
          {"read.format", &config.dataset.read.format},
          {"read.encoding", &config.dataset.read.encoding},
          {"read.field", &config.dataset.read.field},
          {"read.delimiter", &config.delimiter},
          {"read.decimal", &config.decimal},
          {"read.quotes", &config.dataset.read.table.quotes},
          {"columns.prompt", &config.dataset.columns.prompt},
          {"columns.messages", &config.dataset.columns.messages},
          {"columns.text", &config.dataset.columns.text},
          {"columns.tokens", &config.dataset.columns.tokens},
          {"columns.system", &config.dataset.columns.system},
          {"columns.answer", &config.dataset.columns.answer},
          {"columns.response", &config.dataset.columns.response},
          {"columns.chosen", &config.dataset.columns.chosen},
          {"columns.rejected", &config.dataset.columns.rejected},
          {"columns.tools", &config.dataset.columns.tools},
          {"columns.context", &config.dataset.columns.context},
          {"columns.choices", &config.dataset.columns.choices},
          {"columns.first_choice", &config.dataset.columns.first_choice},
          {"columns.history", &config.dataset.columns.history},
          {"columns.ignore", &config.dataset.columns.ignore}};
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

Key find_key(Config& config, const std::string& name, const std::string& where) {
  const std::vector<Key> keys = keys_of(config);
  const Key nearest = *std::ranges::min_element(
      keys, {}, [&](const Key& key) { return edit_distance(key.name, name); });
  require(nearest.name == name, where, "unknown key '", name, "'; the nearest is '", nearest.name,
          "'");
  return nearest;
}

// YAML cuts [name:a=1,b=2] at the comma.
void rejoin_options(std::vector<std::string>& stages) {
  for (std::size_t i = stages.size(); i-- > 1;) {
    if (stages[i].find('=') < stages[i].find(':')) {
      stages[i - 1] += "," + stages[i];
      stages.erase(stages.begin() + static_cast<Index>(i));
    }
  }
}

void read_key(Config& config, const Key& key, const YAML::Node& node, const std::string& what) {
  if (key.name == std::string_view("columns.ignore") && node.IsScalar()) {
    config.dataset.columns.ignore = {node.Scalar()};
    return;
  }
  std::visit([&](auto* value) { read_value(node, *value, what); }, key.value);
  rejoin_options(config.operators);
  rejoin_options(config.rewards);
}

// What format 1 had no key for. A run that it describes goes on as it began.
void keep_format_1(Config& config, const std::set<std::string>& seen) {
  for (const auto& [key, value] :
       {std::pair{"reference", "base"}, {"split", "position"}, {"end_of_turn", "template"}}) {
    if (!seen.contains(key)) {
      set(config, key, value);
    }
  }
}

void require_one_of(const char* key, const std::string& value,
                    const std::vector<std::string>& choices) {
  require(std::ranges::count(choices, value) > 0, "unknown ", key, " '", value, "'; choose from ",
          join_names(choices));
}

void read_map(Config& config, const YAML::Node& map, const std::string& prefix,
              const std::string& file, std::set<std::string>& seen) {
  for (const auto& entry : map) {
    const std::string name = prefix + entry.first.Scalar();
    const std::string where = fmt::format("{}, line {}: ", file, entry.first.Mark().line + 1);
    require(seen.insert(name).second, where, "'", name, "' is set twice");
    if (name == "format") {
      int format = 0;
      read_value(entry.second, format, where + name);
      require(format >= 1 && format <= kConfigFormat, where, "format ", format,
              " is not one that this version of cohort reads; upgrade it");
      if (format == 1) {
        keep_format_1(config, seen);
      }
    } else if (entry.second.IsMap() && prefix.empty()) {
      read_map(config, entry.second, name + ".", file, seen);
    } else {
      read_key(config, find_key(config, name, where), entry.second, where + name);
    }
  }
}

}  // namespace

void set(Config& config, const std::string& key, const std::string& value) {
  const Key found = find_key(config, key, "");
  try {
    std::error_code ignored;
    const bool text = std::holds_alternative<std::string*>(found.value) ||
                      (std::holds_alternative<Files*>(found.value) &&
                       (!value.starts_with('[') || std::filesystem::exists(value, ignored)));
    const YAML::Node node = text ? YAML::Node(value) : YAML::Load(value);
    read_key(config, found, node, key);
    if (key == "reward") {  // it overrules a file's sum
      config.rewards.clear();
    }
  } catch (const YAML::Exception& error) {
    fail(key, ": '", value, "' is not valid YAML: ", error.msg);
  }
}

void read_yaml(Config& config, const std::filesystem::path& path) {
  try {
    const std::vector<YAML::Node> documents = YAML::LoadAll(read_text_file(path, kMegabyte));
    std::set<std::string> seen;
    for (const YAML::Node& document : documents) {
      require(document.IsMap() || document.IsNull(), path.string(),
              ": expected lines of the form 'key: value'");
      read_map(config, document, "", path.string(), seen);
    }
  } catch (const YAML::Exception& error) {
    fail(path.string(), ", line ", error.mark.line + 1, ": not valid YAML: ", error.msg,
         "; write one 'key: value' a line, indented by spaces and not tabs");
  }
}

void check(const Config& config) {
  Config copy = config;
  for (const Key& key : keys_of(copy)) {
    if (key.least) {
      const Index value = *std::get<Index*>(key.value);
      require(value >= *key.least, key.name, " is ", value, "; it must be at least ", *key.least);
    }
  }
  require_one_of("mode", config.mode, {"rl", "sft", "dpo"});
  require_one_of("split", config.split, {"prompt", "position"});
  require_one_of("end_of_turn", config.end_of_turn, {"auto", "template", "end_of_text"});
  require(!config.reference.empty(),
          "reference is empty; choose start, base or an adapter's folder");
  require(config.engine_max_gap >= 0, "engine.max_gap is ", config.engine_max_gap,
          "; it must be above 0, or 0 for no limit");
  mode_by_name(config.model_mode);
  constexpr Index kMostMegabytes = 1'000'000'000;
  require(config.memory_mb <= kMostMegabytes, "memory_mb is ", config.memory_mb,
          "; it must be at most ", kMostMegabytes);
  require(config.memory_mb == 0 || config.teacher.empty(),
          "memory_mb cannot account for a teacher; unset one of them");
  require(config.delimiter.size() <= 1 && config.decimal.size() <= 1,
          "read.delimiter and read.decimal are one character each");
  require(config.eval_temperature > 0 || (config.eval_temperature == 0 && config.eval_samples == 1),
          "eval_temperature is ", config.eval_temperature,
          "; it must be above 0, or 0 with one eval_samples");
  require((config.teacher_adapter.empty() && config.teacher_revision.empty()) ||
              !config.teacher.empty(),
          "teacher_adapter and teacher_revision need a teacher");
  require(config.teacher.empty() || config.resample_rounds == 0,
          "resample_rounds goes by rewards, which distillation does not use");
  require(config.mode == "rl" || config.correction.empty(), "correction needs mode rl");
  require(config.engine.kind.empty() == config.engine.url.empty(),
          "engine.kind and engine.url go together; set both or neither");
  constexpr Index kFurthestAhead = 64;
  require(config.run_ahead <= kFurthestAhead, "run_ahead is ", config.run_ahead,
          "; it must be at most ", kFurthestAhead);
  require(config.run_ahead == 0 || !config.engine.kind.empty(),
          "run_ahead needs an external engine; set engine.kind and engine.url");
  if (!config.engine.kind.empty()) {
    config.engine.check();
  }
}

void resolve_paths(Config& config) {
  std::vector<std::string*> paths{&config.model, &config.adapter, &config.teacher,
                                  &config.teacher_adapter, &config.engine_folder};
  for (Files* files : {&config.data, &config.test_data}) {
    for (std::string& name : files->names) {
      paths.push_back(&name);
    }
  }
  if (config.names_reference_folder()) {
    paths.push_back(&config.reference);
  }
  for (std::string* path : paths) {
    if (std::error_code ignored; std::filesystem::exists(*path, ignored)) {
      *path = std::filesystem::absolute(*path).lexically_normal().string();
    }
  }
}

std::vector<std::pair<std::string, std::string>> settings_of(const Config& config) {
  Config copy = config;
  for (std::string* setting : {&copy.reward, &copy.turn_reward, &copy.engine.url}) {
    *setting = without_secrets(*setting);
  }
  for (std::vector<std::string>* list : {&copy.rewards, &copy.tools}) {
    std::ranges::transform(*list, list->begin(), without_secrets);
  }
  std::vector<std::pair<std::string, std::string>> settings;
  for (const Key& key : keys_of(copy)) {
    settings.emplace_back(key.name,
                          std::visit([](auto* value) { return write_value(*value); }, key.value));
  }
  return settings;
}

std::string to_yaml(const Config& config) {
  std::string text = fmt::format("{}\nformat: {}\n", kResolvedHeading, kConfigFormat);
  std::string section;
  for (const auto& [name, value] : settings_of(config)) {
    const std::size_t dot = name.find('.');
    if (dot != std::string::npos &&
        std::exchange(section, name.substr(0, dot)) != name.substr(0, dot)) {
      text += section + ":\n";
    }
    text += fmt::format("{}{}: {}\n", dot == std::string::npos ? "" : "  ", name.substr(dot + 1),
                        value);
  }
  return text;
}

}  // namespace cohort::cli
