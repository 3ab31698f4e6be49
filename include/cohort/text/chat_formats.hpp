// How each model family lays out a conversation as text.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/message.hpp"
#include "cohort/text/tokenizer.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// Which of the assistant's earlier thinking stays in the conversation.
enum class ThinkingHistory : std::uint8_t { kAsWritten, kSinceLastQuestion };

/// How the generation prompt deals with thinking.
enum class ThinkingPrompt : std::uint8_t { kNone, kOptional, kAlways };

struct ChatFormat {
  std::string_view name{};
  /// Of the chat templates that render just this. See `template_fingerprint`.
  std::array<std::uint64_t, 2> fingerprints{};
  bool llama = false;  ///< Llama 3's headers in the place of ChatML's.
  bool dated = false;  ///< There is always a system turn, which opens with dates.
  std::string_view default_system{};
  ThinkingHistory history = ThinkingHistory::kAsWritten;
  ThinkingPrompt prompt = ThinkingPrompt::kNone;
};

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
     .fingerprints = {0xE642CE246D7F2E3D, 0xADAA2A0BBAC0305F},
     .default_system = "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."},
    {.name = "qwen2.5-base",
     .fingerprints = {0x16BC91FC7006A16D},
     .default_system = "You are a helpful assistant."},
    {.name = "qwen3",
     .fingerprints = {0x959A4551391A6549, 0x2BFDB7AA9754484E},
     .history = ThinkingHistory::kSinceLastQuestion,
     .prompt = ThinkingPrompt::kOptional},
    {.name = "qwen3-instruct", .fingerprints = {0x3751FE8EA48448AB}},
    {.name = "qwen3-thinking",
     .fingerprints = {0xCD0D41A64DFCE181},
     .history = ThinkingHistory::kSinceLastQuestion,
     .prompt = ThinkingPrompt::kAlways},
    {.name = "llama3", .fingerprints = {0x0E60067A5537498E}, .llama = true},
    {.name = "llama3.1", .fingerprints = {0xCC0368E1FFB6B958}, .llama = true, .dated = true},
    {.name = "llama3.2", .fingerprints = {0x368F4C34B8554414}, .llama = true, .dated = true},
};

inline std::string chat_format_names() {
  std::string names;
  for (const ChatFormat& format : kChatFormats) {
    names += concat(names.empty() ? "" : ", ", format.name);
  }
  return names;
}

/// The added tokens that a format writes.
inline std::vector<std::string_view> markers(const ChatFormat& format) {
  if (format.llama) {
    return {"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"};
  }
  return {"<|im_start|>", "<|im_end|>"};
}

/// The position of the user's last question, or of the last message if there is none. A tool's
/// output that is sent in the user's name is no question.
inline std::size_t last_question(const std::vector<Message>& messages) {
  for (std::size_t i = messages.size(); i-- > 0;) {
    const std::string& text = messages[i].content;
    const bool is_output =
        text.starts_with("<tool_response>") && text.ends_with("</tool_response>");
    if (messages[i].role == "user" && !is_output) {
      return i;
    }
  }
  return messages.size() - 1;
}

/// An assistant's turn as Qwen3 shows it again: with its thinking only if it is `recent`.
inline std::string with_thinking(const Message& message, bool recent, bool last) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  const auto is_newline = [](std::int32_t code) { return code == '\n'; };
  std::string_view answer = message.content;
  std::string_view thinking;
  if (message.reasoning_content) {
    thinking = *message.reasoning_content;
  } else if (const std::size_t close = answer.find(kClose); close != std::string_view::npos) {
    thinking = answer.substr(0, close);
    if (const std::size_t open = thinking.rfind(kOpen); open != std::string_view::npos) {
      thinking.remove_prefix(open + kOpen.size());
    }
    thinking = trim(thinking, is_newline);
    answer = trim_left(answer.substr(answer.rfind(kClose) + kClose.size()), is_newline);
  }
  if (!recent || (!last && thinking.empty())) {
    return std::string(answer);
  }
  return concat("<think>\n", trim(thinking, is_newline), "\n</think>\n\n",
                trim_left(answer, is_newline));
}

inline std::vector<TextPart> lay_out_chatml(const ChatFormat& format,
                                            const std::vector<Message>& messages,
                                            const RenderOptions& options) {
  std::vector<TextPart> parts;
  const auto open = [&](std::string_view role) {
    parts.push_back({concat("<|im_start|>", role, '\n')});
  };
  const auto turn = [&](std::string_view role, std::string_view content) {
    open(role);
    parts.push_back({.text = std::string(content), .special_as_text = true});
    parts.push_back({"<|im_end|>\n"});
  };
  if (messages[0].role != "system" && !format.default_system.empty()) {
    turn("system", format.default_system);
  }
  const std::size_t question = last_question(messages);
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const Message& message = messages[i];
    if (message.role == "assistant" && format.history == ThinkingHistory::kSinceLastQuestion) {
      turn(message.role, with_thinking(message, i > question, i + 1 == messages.size()));
    } else {
      turn(message.role, message.content);
    }
  }
  if (options.add_generation_prompt) {
    open("assistant");
    if (format.prompt == ThinkingPrompt::kAlways) {
      parts.push_back({"<think>\n"});
    } else if (format.prompt == ThinkingPrompt::kOptional && !options.enable_thinking) {
      parts.push_back({"<think>\n\n</think>\n\n"});
    }
  }
  return parts;
}

inline std::vector<TextPart> lay_out_llama(const ChatFormat& format,
                                           const std::vector<Message>& messages,
                                           const RenderOptions& options) {
  // The templates trim as Python does, which counts four ASCII separators as white space.
  const auto is_blank = [](std::int32_t code) {
    return is_space(code) || (code >= 0x1C && code <= 0x1F);
  };
  std::vector<TextPart> parts = {{"<|begin_of_text|>"}};
  const auto open = [&](std::string_view role) {
    parts.push_back({concat("<|start_header_id|>", role, "<|end_header_id|>\n\n")});
  };
  const auto turn = [&](std::string_view role, std::string_view lead, std::string_view content) {
    open(role);
    parts.push_back({.text = concat(lead, trim(content, is_blank)), .special_as_text = true});
    parts.push_back({"<|eot_id|>"});
  };
  auto message = messages.begin();
  if (format.dated) {
    const std::string dates =
        concat("Cutting Knowledge Date: December 2023\nToday Date: ", options.date, "\n\n");
    turn("system", dates, message->role == "system" ? (message++)->content : "");
  }
  for (; message != messages.end(); ++message) {
    turn(message->role, "", message->content);
  }
  if (options.add_generation_prompt) {
    open("assistant");
  }
  return parts;
}

}  // namespace cohort::detail
