// What the families share in reading a config.json.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/io/families/rope.hpp"
#include "cohort/model/config.hpp"

namespace cohort::detail {

/// The heads and their RoPE.
inline AttentionSpec read_attention(const ConfigFile& file, RopeConfig rope) {
  const auto heads = file.get<Index>("num_attention_heads");
  const Index share = file.get<Index>("hidden_size") / std::max<Index>(heads, 1);
  return {.heads = heads,
          .key_heads = file.get<Index>("num_key_value_heads", heads),
          .head_size = file.get<Index>("head_dim", share),
          .rope = std::move(rope)};
}

/// The same for a family that reads `attention_bias`.
inline AttentionSpec read_biased_attention(const ConfigFile& file, RopeConfig rope) {
  AttentionSpec attention = read_attention(file, std::move(rope));
  attention.qkv_bias = attention.output_bias = file.get<bool>("attention_bias", false);
  return attention;
}

inline ops::Activation read_activation(const ConfigFile& file, const char* key) {
  file.allow(key, {"silu", "swish", "gelu_pytorch_tanh", "gelu_new"});
  return file.get<std::string>(key, "silu").starts_with("gelu") ? ops::Activation::gelu_tanh
                                                                : ops::Activation::silu;
}

inline GatedMlpSpec read_mlp(const ConfigFile& file, bool bias = false) {
  return {file.get<Index>("intermediate_size"), bias, read_activation(file, "hidden_act")};
}

inline Index read_layer_count(const ConfigFile& file) {
  const auto layers = file.get<Index>("num_hidden_layers");
  check_range(file.what + ": num_hidden_layers", layers, 1, kMostLayers);
  return layers;
}

/// Which layers are of the `other` type than full attention: those that `layer_types` says, or else
/// those that `by_default` does. Without that function, the family has no such layers.
inline std::vector<bool> read_layer_types(const ConfigFile& file, const std::string& other,
                                          const std::function<bool(Index)>& by_default) {
  std::vector<bool> others(read_layer_count(file));
  const auto types = file.get<std::vector<std::string>>("layer_types", std::vector<std::string>());
  for (const std::string& type : types) {
    require(type == "full_attention" || type == "attention" || (type == other && by_default),
            file.what, ": layer_types has ", type,
            ", which is not supported; it must be full_attention",
            by_default ? " or " + other : "");
  }
  require(types.empty() || types.size() == others.size(), file.what, ": layer_types has ",
          types.size(), " entries, but there are ", others.size(), " layers");
  for (Index i = 0; i < std::ssize(others); ++i) {
    others[i] = types.empty() ? by_default && by_default(i) : types[i] == other;
  }
  return others;
}

/// Which layers have a window.
inline std::vector<bool> read_sliding(const ConfigFile& file,
                                      const std::function<bool(Index)>& by_default) {
  return read_layer_types(file, "sliding_attention", by_default);
}

/// The sizes of Qwen's experts. transformers writes their number under either of two names.
inline ExpertsSpec read_experts(const ConfigFile& file, Index usual) {
  return {.experts = file.get<Index>("num_local_experts", file.get<Index>("num_experts", usual)),
          .chosen = file.get<Index>("num_experts_per_tok", 8),
          .intermediate = file.get<Index>("moe_intermediate_size"),
          .activation = read_activation(file, "hidden_act")};
}

inline AttentionSpec& attention_of(ModelConfig& config, Index layer) {
  return std::get<AttentionSpec>(config.layers[layer].mixer);
}

/// A model of such layers, with windows on those that are `sliding`.
inline ModelConfig read_model(const ConfigFile& file, const LayerSpec& layer, GgufSpec gguf,
                              const std::vector<bool>& sliding) {
  ModelConfig config{.vocabulary = file.get<Index>("vocab_size"),
                     .hidden = file.get<Index>("hidden_size"),
                     .layers = std::vector(sliding.size(), layer),
                     .context = file.get<Index>("max_position_embeddings"),
                     .norm_epsilon = file.get<double>("rms_norm_eps", 1e-6),
                     .tied_head = file.get<bool>("tie_word_embeddings", false),
                     .gguf = std::move(gguf)};
  for (Index i = 0; i < std::ssize(sliding); ++i) {
    if (sliding[i]) {
      const auto window = file.get<Index>("sliding_window");
      check_at_least(file.what + ": sliding_window", window, 1);
      attention_of(config, i).window = window < config.context ? window : 0;
    }
  }
  return config;
}

/// For a family whose layers all have the window, if there is one.
inline std::vector<bool> all_sliding(const ConfigFile& file) {
  return std::vector(read_layer_count(file), file.has("sliding_window"));
}

/// For a family that has no windows.
inline std::vector<bool> none_sliding(const ConfigFile& file) {
  file.allow("sliding_window");
  file.allow("use_sliding_window", {false});
  return read_sliding(file, nullptr);
}

}  // namespace cohort::detail
