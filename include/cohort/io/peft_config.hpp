// PEFT's adapter_config.json. Each option is honoured, known to be inert, or refused by name.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/io/families/reading.hpp"
#include "cohort/io/identity.hpp"
#include "cohort/lora/config.hpp"
#include "cohort/text/pattern.hpp"

namespace cohort::detail {

inline const std::string kFingerprintKey = "cohort_base_fingerprint";

inline void refuse_other_adapters(const Json& file, const std::string& what) {
  field<std::string>(file, "peft_type", what);
  allow_only(file, "peft_type", what, {"LORA"});
  allow_only(file, "task_type", what, {"CAUSAL_LM"});
  allow_only(file, "bias", what, {"none"});
  allow_only(file, "layers_pattern", what, {"layers", Json::array({"layers"}), Json::array()});
  // The other ways to start, such as PiSSA, also change the base weights.
  allow_only(file, "init_lora_weights", what, {true, false, "gaussian", "orthogonal", "eva"});

  // Any other option that is turned on is refused, and so are those that PEFT has yet to add.
  constexpr std::string_view kHandled[] = {
      "peft_type",  "task_type",  "bias",           "layers_pattern",  "init_lora_weights",  "r",
      "lora_alpha", "use_rslora", "target_modules", "exclude_modules", "layers_to_transform"};
  constexpr std::string_view kInert[] = {"auto_mapping",  "base_model_name_or_path",
                                         "revision",      "inference_mode",
                                         "peft_version",  "lora_dropout",
                                         "megatron_core", "qalora_group_size",
                                         "eva_config",    "runtime_config"};
  for (const auto& item : file.items()) {
    const bool off = item.value().empty() || item.value() == false;
    if (!off &&
        std::ranges::count(kHandled, item.key()) + std::ranges::count(kInert, item.key()) == 0) {
      allow_only(file, item.key(), what);
    }
  }
}

/// PEFT's way to name modules: a list of endings, or one regular expression for the whole name.
class ModulePattern {
 public:
  ModulePattern(const Json& file, const char* key, const std::string& what,
                const ModelConfig& model, const std::vector<std::string>& fallback)
      : what_(concat(what, ": ", key)) {
    const Json* value = find_field(file, key, what);
    if (value == nullptr || !value->is_string()) {
      endings_ = field<std::vector<std::string>>(file, key, what, fallback);
    } else if (*value == "all-linear") {
      endings_ = site_names(model.layers);
    } else {
      const auto text = value->get<std::string>();
      require(text.size() <= 1024, what_, " is longer than 1024 characters");
      expression_.emplace(text, what_, Pattern::kWholeText);
    }
  }

  const std::vector<std::string>& endings() const { return endings_; }

  bool matches(const std::string& module) const {
    if (!expression_) {
      return std::ranges::any_of(
          endings_, [&](const std::string& ending) { return names_module(ending, module); });
    }
    Pattern::Search search(*expression_);
    const bool found = search.find(module);
    if (const auto cause = search.failure()) {
      fail(what_, " takes too long to match: ", *cause);
    }
    return found;
  }

 private:
  std::string what_;
  std::vector<std::string> endings_;
  std::optional<Pattern> expression_;
};

/// Short names for what is adapted in every layer, and full names for the rest.
inline std::vector<std::string> shortest_targets(const ModelConfig& model,
                                                 const std::vector<Site>& sites) {
  std::map<std::string_view, Index> left_out;
  for (const Site& site : sites_of(model)) {
    ++left_out[site.name];
  }
  for (const Site& site : sites) {
    --left_out[site.name];
  }
  std::vector<std::string> targets;
  for (const Site& site : sites) {
    if (left_out[site.name] > 0) {
      targets.push_back(module_name(site));
    } else if (std::ranges::count(targets, site.name) == 0) {
      targets.emplace_back(site.name);
    }
  }
  return targets;
}

inline LoraConfig read_peft_config(const Json& file, const std::string& what,
                                   const ModelConfig& model) {
  refuse_other_adapters(file, what);
  const ModulePattern included(file, "target_modules", what, model, {"q_proj", "v_proj"});
  const ModulePattern excluded(file, "exclude_modules", what, model, {});
  require(!included.matches("model.embed_tokens") || excluded.matches("model.embed_tokens"), what,
          ": target_modules has embed_tokens, which is not supported");
  const Json* given_layers = find_field(file, "layers_to_transform", what);
  const auto layers = given_layers != nullptr && given_layers->is_number()
                          ? std::vector{field<Index>(file, "layers_to_transform", what)}
                          : field<std::vector<Index>>(file, "layers_to_transform", what, {});

  std::vector<Site> sites;
  for (const Site& site : sites_of(model)) {
    const std::string name = module_name(site);
    const bool in_layers = layers.empty() || std::ranges::count(included.endings(), name) > 0 ||
                           (!site.is_head() && std::ranges::count(layers, site.layer) > 0);
    if (included.matches(name) && !excluded.matches(name) && in_layers) {
      sites.push_back(site);
    }
  }
  require(!sites.empty(), what, ": target_modules names no linear layer of this model");
  LoraConfig config{
      .rank = file.contains("r") ? field<Index>(file, "r", what) : 8,
      .alpha = file.contains("lora_alpha") ? field<double>(file, "lora_alpha", what) : 8,
      .rslora = field<bool>(file, "use_rslora", what, false),
      .targets = shortest_targets(model, sites)};
  require(config.rank > 0 && config.alpha > 0, what, ": r and lora_alpha must be positive");
  return config;
}

/// PEFT's config names the base. Our own files also have its fingerprint, in their metadata.
inline BaseRecord read_base(const Json& config, const Safetensors& file, const std::string& what) {
  const auto found = file.metadata().find(kFingerprintKey);
  return {field<std::string>(config, "base_model_name_or_path", what, ""),
          field<std::string>(config, "revision", what, ""),
          found == file.metadata().end() ? "" : found->second};
}

inline Json write_peft_config(const LoraConfig& config, const BaseRecord& base) {
  const bool whole = config.alpha == std::floor(config.alpha) && config.alpha < 1e15;
  return {{"peft_type", "LORA"},
          {"task_type", "CAUSAL_LM"},
          {"base_model_name_or_path", base.name},
          {"revision", base.commit.empty() ? Json() : Json(base.commit)},
          {"r", config.rank},
          {"lora_alpha", whole ? Json(static_cast<Index>(config.alpha)) : Json(config.alpha)},
          {"use_rslora", config.rslora},
          {"target_modules", config.targets},
          {"lora_dropout", 0.0},
          {"bias", "none"},
          {"inference_mode", true}};
}

}  // namespace cohort::detail
