// What each of llama.cpp's architectures fixes in its code, and so what a file cannot tell it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "cohort/model/config.hpp"

namespace cohort::detail {

struct GgufArchitecture {
  enum class Head : std::uint8_t { either, tied, own };

  /// The RoPE of its layers with a window.
  enum class Sliding : std::uint8_t {
    none,       ///< it has no windows
    same,       ///< that of the other layers
    unscaled,   ///< the same without its scaling
    own_theta,  ///< an unscaled one of their own
  };

  std::string_view name{};
  bool biases = false;
  bool any_head_size = true;  ///< otherwise the heads together are as wide as the model
  Head head = Head::either;
  Sliding sliding = Sliding::none;
  std::array<std::string_view, 2> divisors{};  ///< tensors that divide RoPE's frequencies
  Index without_rope = 0;                      ///< the last of each so many layers has none
  bool gemma = false;                          ///< it has GELU, and caps on its logits
  Index large = 0;  ///< with so many layers, it scales attention by the model's width for a head
  std::string_view mlp_norm = "ffn_norm";
  std::string_view final_norm = "output_norm";

  /// What multiplies q · k.
  double attention_scale(const ModelConfig& model, const AttentionSpec& spec) const {
    const Index size =
        std::ssize(model.layers) == large ? model.hidden / spec.heads : spec.head_size;
    return name == "granite" ? spec.scale : name == "gemma4" ? 1 : 1 / std::sqrt(size);
  }
};

/// Refuses a model that llama.cpp would compute otherwise than we do.
template <class... Parts>
void require_of_llama_cpp(bool holds, const ModelConfig& model, const Parts&... what) {
  require(holds, "GGUF: llama.cpp cannot compute a ", model.gguf.architecture, " model with ",
          what..., "; merge into a folder, and serve that with another engine");
}

inline const GgufArchitecture& gguf_architecture(const ModelConfig& model) {
  using enum GgufArchitecture::Head;
  using enum GgufArchitecture::Sliding;
  static constexpr GgufArchitecture kKnown[] = {
      {.name = "llama", .biases = true, .divisors = {"rope_freqs"}},
      {.name = "mistral3", .biases = true, .divisors = {"rope_freqs"}},
      {.name = "granite", .biases = true, .divisors = {"rope_freqs"}},
      {.name = "smollm3", .without_rope = 4},
      {.name = "qwen2", .biases = true, .any_head_size = false},
      {.name = "qwen3"},
      {.name = "qwen3moe"},
      {.name = "qwen35", .mlp_norm = "post_attention_norm"},
      {.name = "qwen35moe", .mlp_norm = "post_attention_norm"},
      {.name = "lfm2", .any_head_size = false, .final_norm = "token_embd_norm"},
      {.name = "phi3",
       .any_head_size = false,
       .divisors = {"rope_factors_long", "rope_factors_short"}},
      {.name = "olmo2", .any_head_size = false, .head = own, .sliding = unscaled},
      {.name = "gemma2", .head = tied, .sliding = same, .gemma = true, .large = 46},
      {.name = "gemma3", .sliding = own_theta, .gemma = true, .large = 62},
      {.name = "gemma4", .sliding = own_theta, .divisors = {"rope_freqs"}, .gemma = true}};
  const std::string& name = model.gguf.architecture;
  require_of_llama_cpp(name != "gpt-oss", model,
                       "its own YaRN, whose blend it rounds to whole pairs");
  const auto* found = std::ranges::find(kKnown, name, &GgufArchitecture::name);
  require(found != std::end(kKnown), "GGUF: the architecture '", name,
          "' cannot be written; merge into a folder");
  return *found;
}

}  // namespace cohort::detail
