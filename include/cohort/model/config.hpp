// The description of a decoder: layers made of parts.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cohort/core/view.hpp"
#include "cohort/model/parts/attention.hpp"
#include "cohort/model/parts/delta_net.hpp"
#include "cohort/model/parts/experts.hpp"
#include "cohort/model/parts/gated_mlp.hpp"
#include "cohort/model/parts/layer_embedding.hpp"
#include "cohort/model/parts/short_convolution.hpp"

namespace cohort {

/// A part that mixes tokens.
using MixerSpec = std::variant<AttentionSpec, DeltaNetSpec, ShortConvolutionSpec>;

/// A part that takes each token alone.
using MlpSpec = std::variant<GatedMlpSpec, LayerEmbeddingSpec, ExpertsSpec>;

/// For the mixer, the MLP and any extra part in turn, x += residual_scale · norm(part(norm(x))).
/// The norms have transformers' names, and one with no name is left out.
struct LayerSpec {
  MixerSpec mixer{};
  MlpSpec mlp{};
  std::string mixer_norm = "input_layernorm";
  std::string mlp_norm = "post_attention_layernorm";
  std::string mixer_output_norm{};
  std::string mlp_output_norm{};
  double residual_scale = 1;
  std::optional<MlpSpec> extra{};
  std::string extra_output_norm{};
  std::string scalar{};  ///< names a tensor of one value, which multiplies the layer's output
};

/// How llama.cpp holds a model of the family.
struct GgufSpec {
  std::string architecture{};  ///< empty if it has none
  bool interleaved = false;    ///< its RoPE rotates neighbours, and not the halves of a head
  bool joined = false;         ///< it keeps joined modules whole
};

/// How a model keeps and multiplies its frozen weights. Sampler and trainer share the mode, so they
/// agree inside it. In every mode but fp32, keys and values are rounded to 16 bits.
enum class ModelMode {
  fp32,   ///< weights as stored, widened exactly
  bf16,   ///< both sides of each frozen product rounded to bf16; faster with bf16 dot products
  int8,   ///< both sides rounded to 8 bits; half the memory of bf16, and the fastest
  int16,  ///< both sides rounded to 16-bit integers; closer to fp32 than bf16 is
  int4,   ///< as int8, with weights of 4.5 bits; embeddings and the head keep 8
};

inline std::string_view name_of(ModelMode mode) {
  constexpr std::string_view kNames[] = {"fp32", "bf16", "int8", "int16", "int4"};
  return kNames[static_cast<int>(mode)];
}

/// The mode that `name_of` calls this.
inline ModelMode mode_by_name(std::string_view name) {
  for (const ModelMode mode :
       {ModelMode::fp32, ModelMode::bf16, ModelMode::int16, ModelMode::int8, ModelMode::int4}) {
    if (name == name_of(mode)) {
      return mode;
    }
  }
  fail("unknown model mode '", name, "'; choose fp32, bf16, int16, int8 or int4");
}

/// The mode of the matrices that have a row for each token, which lose most from 4 bits.
inline ModelMode mode_of_tables(ModelMode mode) {
  return mode == ModelMode::int4 ? ModelMode::int8 : mode;
}

struct ModelConfig {
  Index vocabulary = 0;
  Index hidden = 0;
  std::vector<LayerSpec> layers{};
  Index context = 0;  ///< the most tokens in a sequence
  double norm_epsilon = 1e-6;
  bool tied_head = false;
  double logit_softcap = 0;  ///< a logit z becomes softcap · tanh(z / softcap); 0 for none
  double logit_scale = 1;    ///< multiplies the logits, before the softcap
  double embedding_scale = 1;
  double norm_offset = 0;     ///< is added to every norm's weights
  Index longest_context = 0;  ///< the most that `set_context` takes, if that is over `context`
  bool multimodal = false;    ///< it is the `language_model` of a checkpoint that holds more
  GgufSpec gguf{};
  std::vector<Token> end_tokens{};  ///< any of these ends a reply
  std::string name{};               ///< the hub id or folder, which a saved adapter records
  ModelMode mode = ModelMode::fp32;
  std::string commit{};       ///< on the hub, if the files are from there
  std::string fingerprint{};  ///< of the weights; loading fills it in, and adapters record it
  std::string_view final_norm = "norm";  ///< a literal: transformers' name for it
  std::vector<std::string> skipped{};    ///< a checkpoint's tensors that start so are not read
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

inline void check_tokens(const ModelConfig& config, std::string_view what,
                         View<const Token> tokens) {
  for (Index i = 0; i < tokens.size(); ++i) {
    require(tokens[i] >= 0 && tokens[i] < config.vocabulary, what, ": token id ", tokens[i],
            " at position ", i, " is out of range; the model's ids are 0 to ",
            config.vocabulary - 1);
  }
}

inline constexpr Index kMostLayers = 1 << 12;

/// What a layer shares with others must fit them.
inline void check_sharing(const ModelConfig& config, Index layer) {
  const auto* own = std::get_if<AttentionSpec>(&config.layers[layer].mixer);
  if (own != nullptr && own->keys_from >= 0) {
    const auto* source = own->keys_from < layer
                             ? std::get_if<AttentionSpec>(&config.layers[own->keys_from].mixer)
                             : nullptr;
    require(source != nullptr && source->keys_from < 0 && source->heads == own->heads &&
                source->key_heads == own->key_heads && source->head_size == own->head_size &&
                source->window == own->window,
            "model config: layer ", layer, " reads the keys of layer ", own->keys_from,
            ", which must be an earlier one with keys of its own, and the same heads and window");
  }
  const auto embedding_width = [](const LayerSpec& spec) {
    const auto* part = spec.extra ? std::get_if<LayerEmbeddingSpec>(&*spec.extra) : nullptr;
    return part == nullptr ? 0 : part->width;
  };
  require(embedding_width(config.layers[layer]) == embedding_width(config.layers[0]) &&
              !std::holds_alternative<LayerEmbeddingSpec>(config.layers[layer].mlp),
          "model config: per-layer embeddings must be every layer's extra part, with one width");
}

inline void check_config(const ModelConfig& config) {
  check_range("model config: vocabulary", config.vocabulary, 1, 1 << 24);
  check_range("model config: hidden", config.hidden, 1, 1 << 20);
  check_range("model config: layers", std::ssize(config.layers), 1, kMostLayers);
  check_range("model config: context", config.context, 1, 1 << 30);
  check_positive("model config: norm_epsilon", config.norm_epsilon);
  check_not_negative("model config: logit_softcap", config.logit_softcap);
  check_positive("model config: logit_scale", config.logit_scale);
  check_positive("model config: embedding_scale", config.embedding_scale);
  check_not_negative("model config: norm_offset", config.norm_offset);
  const auto check = [](const auto& spec) { check_part(spec); };
  for (const LayerSpec& layer : config.layers) {
    std::visit(check, layer.mixer);
    std::visit(check, layer.mlp);
    if (layer.extra) {
      std::visit(check, *layer.extra);
    }
    check_positive("model config: residual_scale", layer.residual_scale);
    check_sharing(config, &layer - config.layers.data());
  }
  check_tokens(config, "model config: end tokens", view(config.end_tokens));
}

}  // namespace detail

/// Sets the most tokens in a sequence, before the weights are loaded. 0 keeps the model's own.
inline void set_context(ModelConfig& config, Index context) {
  const Index longest = std::max(config.context, config.longest_context);
  detail::check_at_least("context", context, 0);
  require(context <= longest, "context is ", context, ", but the model's is ", longest);
  config.context = context > 0 ? context : config.context;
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
