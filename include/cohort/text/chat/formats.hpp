// What sets each model family's chat template apart.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"

namespace cohort::detail {

/// How the generation prompt deals with thinking. A format that has any shows the assistant's
/// earlier thinking only since the last question.
enum class ThinkingPrompt : std::uint8_t { none, optional, always };

/// How tools are described. `kBrief` is ours, for the templates that know of no tools.
enum class ToolStyle : std::uint8_t { brief, qwen, qwen_doubled_braces, llama };

struct ChatFormat {
  std::string_view name{};
  /// Of the chat templates that render just this. See `template_fingerprint`.
  std::array<std::uint64_t, 2> fingerprints{};
  bool llama = false;  ///< Llama 3's headers in the place of ChatML's.
  bool dated = false;  ///< There is always a system turn, which opens with dates.
  std::string_view default_system{};
  ThinkingPrompt prompt = ThinkingPrompt::none;
  ToolStyle tools = ToolStyle::brief;
};

inline constexpr std::string_view kQwenSystem =
    "You are Qwen, created by Alibaba Cloud. You are a helpful assistant.";

inline constexpr ChatFormat kChatFormats[] = {
    {.name = "chatml", .fingerprints = {0x88BF4138D5C826F0, 0xA41D6BAE9B9141BC}},
    {.name = "smollm2",
     .fingerprints = {0x45EC583D4D25BC3A},
     .default_system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"},
    {.name = "qwen2",
     .fingerprints = {0x8A87094E0E1E24C5},
     .default_system = "You are a helpful assistant."},
    {.name = "qwen2-base",
     .fingerprints = {0xC867DA37C989D41F},
     .default_system = "You are a helpful assistant"},
    {.name = "qwen2.5",
     .fingerprints = {0xE642CE246D7F2E3D},
     .default_system = kQwenSystem,
     .tools = ToolStyle::qwen},
    {.name = "qwen2.5-braces",
     .fingerprints = {0xADAA2A0BBAC0305F},
     .default_system = kQwenSystem,
     .tools = ToolStyle::qwen_doubled_braces},
    {.name = "qwen2.5-base",
     .fingerprints = {0x16BC91FC7006A16D},
     .default_system = "You are a helpful assistant.",
     .tools = ToolStyle::qwen},
    {.name = "qwen3",
     .fingerprints = {0x959A4551391A6549, 0x2BFDB7AA9754484E},
     .prompt = ThinkingPrompt::optional,
     .tools = ToolStyle::qwen},
    {.name = "qwen3-instruct", .fingerprints = {0x3751FE8EA48448AB}, .tools = ToolStyle::qwen},
    {.name = "qwen3-thinking",
     .fingerprints = {0xCD0D41A64DFCE181},
     .prompt = ThinkingPrompt::always,
     .tools = ToolStyle::qwen},
    {.name = "llama3", .fingerprints = {0x0E60067A5537498E}, .llama = true},
    {.name = "llama3.1",
     .fingerprints = {0xCC0368E1FFB6B958},
     .llama = true,
     .dated = true,
     .tools = ToolStyle::llama},
    {.name = "llama3.2",
     .fingerprints = {0x368F4C34B8554414},
     .llama = true,
     .dated = true,
     .tools = ToolStyle::llama},
};

/// The added tokens that a format writes.
inline std::vector<std::string_view> markers(const ChatFormat& format) {
  if (format.llama) {
    return {"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"};
  }
  return {"<|im_start|>", "<|im_end|>"};
}

}  // namespace cohort::detail
