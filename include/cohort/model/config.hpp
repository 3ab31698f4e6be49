// The description of a decoder: layers made of parts.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cohort/core/view.hpp"
#include "cohort/model/parts/attention.hpp"
#include "cohort/model/parts/gated_mlp.hpp"

namespace cohort {

using MixerSpec = std::variant<AttentionSpec>;  ///< a part that mixes tokens
using MlpSpec = std::variant<GatedMlpSpec>;     ///< a part that takes each token alone

/// x += mixer(norm(x)), and then x += mlp(norm(x)).
struct LayerSpec {
  MixerSpec mixer{};
  MlpSpec mlp{};
  std::string mixer_norm = "input_layernorm";  ///< transformers' names for the two norms
  std::string mlp_norm = "post_attention_layernorm";
};

/// How llama.cpp holds a model of the family.
struct GgufSpec {
  std::string architecture{};  ///< empty if it has none
  bool interleaved = false;    ///< its RoPE rotates neighbours, and not the halves of a head
};

/// How a model keeps and multiplies its frozen weights. Sampler and trainer share the mode, so they
/// agree inside it. Adapters, attention and all sums are in full precision in every mode.
enum class ModelMode {
  fp32,  ///< weights as stored, widened exactly
  bf16,  ///< both sides of each frozen product rounded to bf16; faster with bf16 dot products
  int8,  ///< weights in 8 bits, with a scale for each 32; half the memory of bf16
};

inline std::string_view name_of(ModelMode mode) {
  constexpr std::string_view kNames[] = {"fp32", "bf16", "int8"};
  return kNames[static_cast<int>(mode)];
}

/// The mode that `name_of` calls this.
inline ModelMode mode_by_name(std::string_view name) {
  for (const ModelMode mode : {ModelMode::fp32, ModelMode::bf16, ModelMode::int8}) {
    if (name == name_of(mode)) {
      return mode;
    }
  }
  fail("unknown model mode '", name, "'; choose fp32, bf16 or int8");
}

struct ModelConfig {
  Index vocabulary = 0;
  Index hidden = 0;
  std::vector<LayerSpec> layers{};
  Index context = 0;  ///< the most tokens in a sequence
  double norm_epsilon = 1e-6;
  bool tied_head = false;
  double logit_softcap = 0;  ///< a logit z becomes softcap · tanh(z / softcap); 0 for none
  GgufSpec gguf{};
  std::vector<Token> end_tokens{};  ///< any of these ends a reply
  std::string name{};               ///< the hub id or folder, which a saved adapter records
  ModelMode mode = ModelMode::fp32;
  std::string commit{};       ///< on the hub, if the files are from there
  std::string fingerprint{};  ///< of the weights; loading fills it in, and adapters record it
};

/// What an adapter or a checkpoint records of its base. What is not known is empty.
struct BaseRecord {
  std::string name{};  ///< the hub id or folder
  std::string commit{};
  std::string fingerprint{};
};

namespace detail {

inline BaseRecord base_of(const ModelConfig& model) {
  return {model.name, model.commit, model.fingerprint};
}

struct LayerInventory {
  Inventory mixer;
  Inventory mlp;
};

/// What each layer lists on this rank, with the sites numbered.
inline std::vector<LayerInventory> inventories(const ModelConfig& config, Shard shard = {}) {
  std::vector<LayerInventory> layers;
  Index index = 0;
  const auto list = [&](const auto& spec) {
    Inventory part = inventory(spec, config.hidden, shard);
    for (Site& site : part.sites) {
      site.module = part.module;
      site.layer = std::ssize(layers);
      site.index = index++;
    }
    return part;
  };
  for (const LayerSpec& layer : config.layers) {
    layers.push_back({std::visit(list, layer.mixer), std::visit(list, layer.mlp)});
  }
  return layers;
}

/// Every site, in order of `index`. The last is the head.
inline std::vector<Site> sites_of(const ModelConfig& config, Shard shard = {}) {
  std::vector<Site> sites;
  for (const LayerInventory& layer : inventories(config, shard)) {
    for (const Inventory* part : {&layer.mixer, &layer.mlp}) {
      sites.insert(sites.end(), part->sites.begin(), part->sites.end());
    }
  }
  sites.push_back({.name = "lm_head",
                   .outputs = config.vocabulary,
                   .inputs = config.hidden,
                   .gguf = "output",
                   .index = std::ssize(sites)});
  return sites;
}

/// The name of each kind of linear map in these layers, once.
inline std::vector<std::string> site_names(const std::vector<LayerSpec>& layers) {
  std::vector<std::string> names;
  for (const Site& site : sites_of({.layers = layers})) {
    if (!site.is_head() && std::ranges::count(names, site.name) == 0) {
      names.emplace_back(site.name);
    }
  }
  return names;
}

inline void check_tokens(const ModelConfig& config, std::string_view what,
                         View<const Token> tokens) {
  for (Index i = 0; i < tokens.size(); ++i) {
    require(tokens[i] >= 0 && tokens[i] < config.vocabulary, what, ": token id ", tokens[i],
            " at position ", i, " is out of range; the model's ids are 0 to ",
            config.vocabulary - 1);
  }
}

inline constexpr Index kMostLayers = 1 << 12;

inline void check_config(const ModelConfig& config) {
  check_range("model config: vocabulary", config.vocabulary, 1, 1 << 24);
  check_range("model config: hidden", config.hidden, 1, 1 << 20);
  check_range("model config: layers", std::ssize(config.layers), 1, kMostLayers);
  check_range("model config: context", config.context, 1, 1 << 30);
  check_positive("model config: norm_epsilon", config.norm_epsilon);
  check_not_negative("model config: logit_softcap", config.logit_softcap);
  const auto check = [](const auto& spec) { check_part(spec); };
  for (const LayerSpec& layer : config.layers) {
    std::visit(check, layer.mixer);
    std::visit(check, layer.mlp);
  }
  check_tokens(config, "model config: end tokens", view(config.end_tokens));
}

}  // namespace detail

/// The names of a part's linear layers, for `LoraConfig::targets`.
template <class Spec>
std::vector<std::string> linear_names(const Spec& part) {
  std::vector<std::string> names;
  for (const detail::Site& site : detail::inventory(part, 0, {}).sites) {
    names.emplace_back(site.name);
  }
  return names;
}

/// Checks that the model can score these tokens. An error starts with `what`.
inline void check_sequence(const ModelConfig& config, std::string_view what,
                           View<const Token> tokens) {
  require(!tokens.empty(), what, ": there are no tokens");
  require(tokens.size() <= config.context, what, ": ", tokens.size(),
          " tokens are longer than the model's context of ", config.context);
  detail::check_tokens(config, what, tokens);
}

/// Checks a temperature of sampling or scoring.
inline void check_temperature(std::string_view what, double temperature) {
  require(temperature == 0 || (temperature >= 1e-6 && temperature <= 1e6), what,
          ": temperature is ", temperature, "; it must be 0 (greedy), or 1e-6 to 1e6");
}

/// Checks that the model can continue these tokens.
inline void check_prompt(const ModelConfig& config, std::string_view what,
                         View<const Token> prompt) {
  check_sequence(config, what, prompt);
  require(prompt.size() < config.context, what, ": ", prompt.size(),
          " tokens fill the model's context, and leave no room for a reply");
}

}  // namespace cohort
