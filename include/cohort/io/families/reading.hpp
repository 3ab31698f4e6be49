// What the families share in reading a config.json. Absent fields take the defaults of
// transformers, and whatever the decoder would compute wrongly is refused.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/model/config.hpp"
#include "cohort/text/json.hpp"

namespace cohort::detail {

/// Refuses a field that is set to anything but one of `allowed`.
inline void allow_only(const Json& object, std::string_view key, std::string_view what,
                       const std::vector<Json>& allowed = {}) {
  const Json* value = find_field(object, key, what);
  if (value == nullptr || std::find(allowed.begin(), allowed.end(), *value) != allowed.end()) {
    return;
  }
  std::string choices;
  for (const Json& choice : allowed) {
    choices += concat(choices.empty() ? "; it must be " : " or ", excerpt(choice));
  }
  fail(what, ": ", key, " = ", excerpt(*value), " is not supported", choices);
}

/// transformers 4 wrote `rope_theta` and `rope_scaling`; 5 writes `rope_parameters`.
inline RopeConfig read_rope(const Json& file, const std::string& source, Index context) {
  const char* key =
      field<Json>(file, "rope_scaling", source, {}).empty() ? "rope_parameters" : "rope_scaling";
  Json given = field<Json>(file, key, source, Json::object());
  const std::string what = concat(source, ": ", key);
  const auto type = field<std::string>(given, "rope_type", what,
                                       field<std::string>(given, "type", what, "default"));
  given["rope_type"] = type;
  allow_only(given, "rope_type", what, {"default", "linear", "llama3"});
  allow_only(given, "partial_rotary_factor", what, {1});
  constexpr std::string_view kKnown[] = {"rope_type",
                                         "type",
                                         "rope_theta",
                                         "factor",
                                         "low_freq_factor",
                                         "high_freq_factor",
                                         "partial_rotary_factor",
                                         "original_max_position_embeddings"};
  for (const auto& item : given.items()) {
    if (std::ranges::find(kKnown, item.key()) == std::end(kKnown)) {
      allow_only(given, item.key(), what);
    }
  }

  RopeConfig rope;
  rope.theta =
      field<double>(given, "rope_theta", what, field<double>(file, "rope_theta", source, 1e4));
  if (type != "default") {
    rope.scaling = type == "linear" ? RopeConfig::Scaling::linear : RopeConfig::Scaling::llama3;
    rope.factor = field<double>(given, "factor", what);
  }
  if (type == "llama3") {
    rope.low_frequency_factor = field<double>(given, "low_freq_factor", what);
    rope.high_frequency_factor = field<double>(given, "high_freq_factor", what);
    const char* original = "original_max_position_embeddings";
    rope.original_context =
        field<Index>(file, original, source, field<Index>(given, original, what, context));
  }
  return rope;
}

/// A config.json, with its name for errors.
struct ConfigFile {
  Json json;
  std::string what;

  template <class T, class... Fallback>
  T get(std::string_view key, const Fallback&... fallback) const {
    return field<T>(json, key, what, fallback...);
  }

  void allow(std::string_view key, const std::vector<Json>& allowed = {}) const {
    allow_only(json, key, what, allowed);
  }
};

/// What differs between the families whose layers are all full attention and a SiLU MLP.
struct DenseFamily {
  const char* architecture;  // the class in transformers
  const char* gguf_architecture;
  bool gguf_interleaved = false;
  Index context = 0;  // this and the next two are defaults; at 0 those follow from the heads
  Index key_heads = 0;
  Index head_size = 0;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;
};

inline ModelConfig read_dense(const ConfigFile& file, const DenseFamily& family) {
  file.allow("architectures", {Json::array({family.architecture})});
  file.allow("hidden_act", {"silu", "swish"});
  file.allow("partial_rotary_factor", {1});
  file.allow("use_sliding_window", {false});
  for (const auto& type :
       file.get<std::vector<std::string>>("layer_types", std::vector<std::string>())) {
    require(type == "full_attention", file.what, ": layer_types has ", type,
            ", which is not supported; it must be full_attention");
  }

  ModelConfig config{.vocabulary = file.get<Index>("vocab_size"),
                     .hidden = file.get<Index>("hidden_size"),
                     .context = file.get<Index>("max_position_embeddings", family.context),
                     .norm_epsilon = file.get<double>("rms_norm_eps", 1e-6),
                     .tied_head = file.get<bool>("tie_word_embeddings", false)};
  config.gguf = {family.gguf_architecture, family.gguf_interleaved};
  const auto heads = file.get<Index>("num_attention_heads");
  const bool own_key_heads = family.key_heads > 0 && !file.json.contains("num_key_value_heads");
  const Index head_size =
      family.head_size > 0 ? family.head_size : config.hidden / std::max<Index>(heads, 1);
  const LayerSpec layer{
      AttentionSpec{.heads = heads,
                    .key_heads = own_key_heads ? family.key_heads
                                               : file.get<Index>("num_key_value_heads", heads),
                    .head_size = file.get<Index>("head_dim", head_size),
                    .rope = read_rope(file.json, file.what, config.context),
                    .qkv_bias = family.qkv_bias,
                    .output_bias = family.output_bias,
                    .qk_norm = family.qk_norm},
      GatedMlpSpec{.intermediate = file.get<Index>("intermediate_size"), .bias = family.mlp_bias}};
  const auto layers = file.get<Index>("num_hidden_layers");
  check_range(file.what + ": num_hidden_layers", layers, 1, kMostLayers);
  config.layers.assign(layers, layer);
  return config;
}

}  // namespace cohort::detail
