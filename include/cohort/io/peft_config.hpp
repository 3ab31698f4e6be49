// PEFT's adapter_config.json. Each option is honoured, known to be inert, or refused by name.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/io/families/config_file.hpp"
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
      "peft_type",       "task_type",           "bias",
      "layers_pattern",  "init_lora_weights",   "r",
      "lora_alpha",      "use_rslora",          "target_modules",
      "exclude_modules", "layers_to_transform", "rank_pattern",
      "alpha_pattern",   "target_parameters"};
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

/// A regular expression for a module's whole name.
class ModuleExpression {
 public:
  ModuleExpression(const std::string& text, const std::string& what)
      : what_(what), pattern_(checked(text, what), what, Pattern::kWholeText) {}

  bool matches(const std::string& module) const {
    Pattern::Search search(pattern_);
    const bool found = search.find(module);
    if (const auto cause = search.failure()) {
      fail(what_, " takes too long to match: ", *cause);
    }
    return found;
  }

 private:
  static const std::string& checked(const std::string& text, const std::string& what) {
    require(text.size() <= 1024, what, " is longer than 1024 characters");
    return text;
  }

  std::string what_;
  Pattern pattern_;
};

/// PEFT's way to name modules: a list of endings, or one regular expression.
class ModulePattern {
 public:
  ModulePattern(const Json& file, const char* key, const std::string& what,
                const ModelConfig& model, const std::vector<std::string>& fallback) {
    const Json* value = find_field(file, key, what);
    if (value == nullptr || !value->is_string()) {
      endings_ = field<std::vector<std::string>>(file, key, what, fallback);
    } else if (*value == "all-linear") {
      for (const Site& site : sites_of(model)) {
        if (!site.is_head() && std::ranges::count(endings_, site.name) == 0) {
          endings_.emplace_back(site.name);
        }
      }
    } else {
      expression_.emplace(value->get<std::string>(), concat(what, ": ", key));
    }
  }

  const std::vector<std::string>& endings() const { return endings_; }

  bool matches(const std::string& module) const {
    return expression_ ? expression_->matches(module) || expression_->matches(text_name(module))
                       : std::ranges::any_of(endings_, [&](const std::string& ending) {
                           return names_module(ending, module) || ending == text_name(module);
                         });
  }

 private:
  std::vector<std::string> endings_;
  std::optional<ModuleExpression> expression_;
};

/// The name that PEFT's targets and patterns must fit.
inline std::string peft_name(const Site& site) {
  return site.parameter ? weight_name(site) : module_name(site);
}

/// Short names for what is adapted in every layer, and full names for the rest. Where short ones
/// would also stand for some of the others, all are full.
inline std::vector<std::string> shortest_targets(const std::vector<Site>& adapted,
                                                 const std::vector<Site>& others) {
  const bool more =
      std::ranges::any_of(others, [](const Site& site) { return site.job != Job::own; });
  std::vector<std::string> targets;
  for (const Site& site : adapted) {
    if (more || std::ranges::find(others, site.name, &Site::name) != others.end()) {
      targets.push_back(module_name(site));
    } else if (std::ranges::count(targets, site.name) == 0) {
      targets.emplace_back(site.name);
    }
  }
  return targets;
}

/// The value of each module that `rank_pattern` or `alpha_pattern` names, under its full name. A
/// key is an expression for the ending of a name, and the first in the file that fits counts.
template <class Value>
std::vector<std::pair<std::string, Value>> read_pattern(const OrderedJson& file, const char* key,
                                                        const std::string& source,
                                                        std::vector<Site> sites) {
  constexpr std::size_t kMostKeys = 4096;
  const std::string what = concat(source, ": ", key);
  const OrderedJson given = file.value(key, OrderedJson());
  require(given.is_null() || (given.is_object() && given.size() <= kMostKeys), what,
          " must be an object of at most ", kMostKeys, " keys");
  std::vector<std::pair<std::string, Value>> values;
  for (const auto& item : given.items()) {
    const std::string place = concat(what, ": ", excerpt(item.key()));
    const auto value = convert_json<Value>(Json(item.value()), [&] { return place; });
    require(value > 0, place, " must be positive");
    const ModuleExpression expression(concat("(.*\\.)?(", item.key(), ")"), place);
    std::erase_if(sites, [&](const Site& site) {
      const bool fits =
          expression.matches(peft_name(site)) || expression.matches(text_name(peft_name(site)));
      if (fits) {
        values.emplace_back(module_name(site), value);
      }
      return fits;
    });
  }
  return values;
}

inline LoraConfig read_peft_config(const OrderedJson& in_order, const std::string& what,
                                   const ModelConfig& model) {
  const Json file = in_order;
  refuse_other_adapters(file, what);
  const ModulePattern parameters(file, "target_parameters", what, model, {});
  const ModulePattern included(file, "target_modules", what, model,
                               parameters.endings().empty()
                                   ? std::vector<std::string>{"q_proj", "v_proj"}
                                   : std::vector<std::string>());
  const ModulePattern excluded(file, "exclude_modules", what, model, {});
  const std::string embedding = root_of(model) + "embed_tokens";
  require(!included.matches(embedding) || excluded.matches(embedding), what,
          ": target_modules has embed_tokens, which is not supported");
  const Json* given_layers = find_field(file, "layers_to_transform", what);
  const auto layers = given_layers != nullptr && given_layers->is_number()
                          ? std::vector{field<Index>(file, "layers_to_transform", what)}
                          : field<std::vector<Index>>(file, "layers_to_transform", what, {});

  std::vector<Site> sites;
  std::vector<Site> others;
  for (const Site& site : sites_of(model)) {
    const std::string name = module_name(site);
    const bool in_layers = layers.empty() || std::ranges::count(included.endings(), name) > 0 ||
                           (!site.is_head() && site.owner == Owner::part &&
                            std::ranges::count(layers, site.layer) > 0);
    const bool adapted = site.parameter
                             ? parameters.matches(peft_name(site))
                             : included.matches(name) && !excluded.matches(name) && in_layers;
    if (site.opens_module()) {
      (adapted ? sites : others).push_back(site);
    }
  }
  require(!sites.empty(), what, ": target_modules names no linear layer of this model");
  LoraConfig config{
      .rank = file.contains("r") ? field<Index>(file, "r", what) : 8,
      .alpha = file.contains("lora_alpha") ? field<double>(file, "lora_alpha", what) : 8,
      .rslora = field<bool>(file, "use_rslora", what, false),
      .targets = shortest_targets(sites, others),
      .rank_pattern = read_pattern<Index>(in_order, "rank_pattern", what, sites),
      .alpha_pattern = read_pattern<double>(in_order, "alpha_pattern", what, sites)};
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

/// In a multimodal checkpoint the targets have their full names, since short ones would also name
/// the modules for images. So they have beside experts, which PEFT would take "down_proj" to name.
inline Json write_peft_config(const LoraConfig& config, const LoraLayout& layout,
                              const BaseRecord& base) {
  const auto number = [](double alpha) {
    return alpha == std::floor(alpha) && alpha < 1e15 ? Json(static_cast<Index>(alpha))
                                                      : Json(alpha);
  };
  std::vector<Site> sites;
  std::vector<Site> others;
  Json ranks = Json::object();
  Json alphas = Json::object();
  std::vector<std::string> parameters;
  for (const LoraPlace& place : layout.places) {
    if (place.offset < 0 || place.site.parameter ||
        place.site.parent.starts_with(kMultimodalRoot)) {
      others.push_back(place.site);
    }
    if (place.opens_pair()) {
      place.site.parameter ? parameters.push_back(peft_name(place.site))
                           : sites.push_back(place.site);
      if (place.rank != config.rank) {
        ranks[peft_name(place.site)] = place.rank;
      }
      if (place.alpha != config.alpha) {
        alphas[peft_name(place.site)] = number(place.alpha);
      }
    }
  }
  Json written{{"peft_type", "LORA"},
               {"task_type", "CAUSAL_LM"},
               {"base_model_name_or_path", base.name},
               {"revision", base.commit.empty() ? Json() : Json(base.commit)},
               {"r", config.rank},
               {"lora_alpha", number(config.alpha)},
               {"rank_pattern", ranks},
               {"alpha_pattern", alphas},
               {"use_rslora", config.rslora},
               {"target_modules", shortest_targets(sites, others)},
               {"lora_dropout", 0.0},
               {"bias", "none"},
               {"inference_mode", true}};
  if (!parameters.empty()) {
    written["target_parameters"] = parameters;
  }
  return written;
}

}  // namespace cohort::detail
