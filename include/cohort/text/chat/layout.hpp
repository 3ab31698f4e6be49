// Lays out a conversation as text, in a family's format.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/chat/formats.hpp"
#include "cohort/text/chat/message.hpp"
#include "cohort/text/chat/tool_text.hpp"
#include "cohort/text/tokenizer.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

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
  const auto is_newline = [](std::int32_t code) { return code == '\n'; };
  std::string_view answer = message.content;
  std::string_view thinking;
  if (message.reasoning_content) {
    thinking = *message.reasoning_content;
  } else if (const std::size_t close = answer.find(kThinkClose); close != std::string_view::npos) {
    thinking = answer.substr(0, close);
    if (const std::size_t open = thinking.rfind(kThinkOpen); open != std::string_view::npos) {
      thinking.remove_prefix(open + kThinkOpen.size());
    }
    thinking = trim(thinking, is_newline);
    answer = trim_left(answer.substr(answer.rfind(kThinkClose) + kThinkClose.size()), is_newline);
  }
  const std::string calls = hermes_calls(message.tool_calls, !answer.empty());
  if (!recent || (!last && thinking.empty())) {
    return concat(answer, calls);
  }
  return concat("<think>\n", trim(thinking, is_newline), "\n</think>\n\n",
                trim_left(answer, is_newline), calls);
}

/// Collects the parts of a text. Only those that the format writes may hold special tokens.
class ChatLayout {
 public:
  /// `reply_end` is the text of the token that ends the assistant's turns.
  ChatLayout(const ChatFormat& format, const RenderOptions& options, std::string_view reply_end)
      : format_(format), options_(options), reply_end_(reply_end) {}

  /// A conversation from its start, with the system message and the tools.
  std::vector<TextPart> whole(const std::vector<Message>& messages) && {
    if (format_.llama) {
      parts_.push_back({"<|begin_of_text|>"});
    }
    turns(messages, format_.dated ? llama_preamble(messages) : system_turn(messages[0]));
    return std::move(parts_);
  }

  /// What follows the token that ends a turn.
  std::vector<TextPart> following(const std::vector<Message>& messages) && {
    parts_.push_back({format_.llama ? "" : "\n"});
    turns(messages, 0);
    return std::move(parts_);
  }

  /// What a model writes after the generation prompt to give this message, less the end of turn.
  std::string reply(const Message& message) const {
    if (format_.prompt == ThinkingPrompt::none) {
      const Message whole = with_reasoning_inline(message);
      require(format_.tools != ToolStyle::llama || whole.tool_calls.empty() || !whole.trained ||
                  content(whole).empty(),
              "a reply has both text and a tool call, and the chat renderer '", format_.name,
              "' writes only the call; remove the text, or choose the renderer llama3");
      return body(whole);
    }
    if (!options_.enable_thinking) {
      return with_thinking(message, false, true);
    }
    return with_thinking(message, true, true).substr(thinking_prompt().size());
  }

  /// What follows the generation prompt where a reply is only begun.
  std::string begun(const Message& message) const {
    const std::string text = with_reasoning_inline(message).content;
    const std::size_t open = text.find(kThinkOpen);
    if (format_.prompt == ThinkingPrompt::always && open == 0) {
      return text.substr(kThinkOpen.size() + (text.starts_with("<think>\n") ? 1 : 0));
    }
    const bool is_answer = format_.prompt == ThinkingPrompt::optional && open == std::string::npos;
    return is_answer ? reply(message) : text;
  }

  /// What a model writes after that, to end the reply with this message.
  static std::string rest(const Message& message) {
    return with_reasoning_inline(message).content + hermes_calls(message.tool_calls, true);
  }

 private:
  // Llama's templates trim as Python does, which counts four ASCII separators as white space.
  std::string content(const Message& message) const {
    const auto is_blank = [](std::int32_t code) {
      return is_space(code) || (code >= 0x1C && code <= 0x1F);
    };
    return format_.llama ? std::string(trim(message.content, is_blank)) : message.content;
  }

  std::string body(const Message& message) const {
    if (format_.tools != ToolStyle::llama || message.tool_calls.empty()) {
      const std::string text = content(message);
      return text + hermes_calls(message.tool_calls, !text.empty());
    }
    require(message.tool_calls.size() == 1, "a message has ", message.tool_calls.size(),
            " tool calls, but the chat renderer '", format_.name, "' takes one at a time");
    return call_json(message.tool_calls[0], "parameters");
  }

  std::string_view thinking_prompt() const {
    if (format_.prompt == ThinkingPrompt::always) {
      return "<think>\n";
    }
    const bool skips = format_.prompt == ThinkingPrompt::optional && !options_.enable_thinking;
    return skips ? "<think>\n\n</think>\n\n" : "";
  }

  void open(std::string_view role) {
    parts_.push_back({format_.llama ? concat("<|start_header_id|>", role, "<|end_header_id|>\n\n")
                                    : concat("<|im_start|>", role, '\n')});
  }

  void turn(std::string_view role, std::string text) {
    open(role);
    parts_.push_back({.text = std::move(text), .special_as_text = true});
    parts_.push_back({concat(role == "assistant" ? reply_end_ : markers(format_).back(),
                             format_.llama ? "" : "\n")});
  }

  // This and `llama_preamble` return how many messages they have used.
  std::size_t system_turn(const Message& first) {
    const bool given = first.role == "system";
    const bool any = given || !format_.default_system.empty();
    std::string text = given ? content(first) : std::string(format_.default_system);
    if (!options_.tools.empty()) {
      text += any ? "\n\n" : "";
      text += format_.tools == ToolStyle::brief
                  ? brief_tools(options_.tools)
                  : qwen_tools(options_.tools, format_.tools == ToolStyle::qwen_doubled_braces);
    }
    if (any || !text.empty()) {
      turn("system", text);
    }
    return given ? 1 : 0;
  }

  std::size_t llama_preamble(const std::vector<Message>& messages) {
    const std::size_t used = messages[0].role == "system" ? 1 : 0;
    turn("system", concat(options_.tools.empty() ? "" : "Environment: ipython\n",
                          "Cutting Knowledge Date: December 2023\nToday Date: ", options_.date,
                          "\n\n", used == 1 ? content(messages[0]) : ""));
    if (options_.tools.empty()) {
      return used;
    }
    require(used < messages.size() && messages[used].role == "user", "the chat renderer '",
            format_.name, "' puts tools in the first user message; open the conversation with one");
    turn("user", llama_tools(options_.tools) + content(messages[used]));
    return used + 1;
  }

  void turns(const std::vector<Message>& messages, std::size_t from) {
    const std::size_t question = last_question(messages);
    std::string outputs;
    for (std::size_t i = from; i < messages.size(); ++i) {
      const Message& message = messages[i];
      const bool last = i + 1 == messages.size();
      if (message.role == "tool" && format_.tools == ToolStyle::llama) {
        turn("ipython", template_json(message.content));
      } else if (message.role == "tool") {
        outputs += concat(outputs.empty() ? "" : "\n", tool_response(message.content));
        if (last || messages[i + 1].role != "tool") {
          turn("user", std::exchange(outputs, ""));
        }
      } else if (message.role == "assistant" && format_.prompt != ThinkingPrompt::none) {
        turn(message.role, with_thinking(message, i > question, last));
      } else {
        turn(message.role, body(message));
      }
    }
    if (options_.add_generation_prompt) {
      open("assistant");
      parts_.push_back({std::string(thinking_prompt())});
    }
  }

  const ChatFormat& format_;
  const RenderOptions& options_;
  std::string_view reply_end_;
  std::vector<TextPart> parts_;
};

}  // namespace cohort::detail
