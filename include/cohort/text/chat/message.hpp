// The messages of a conversation, and the options for laying them out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/chat/message_reader.hpp"
#include "cohort/text/chat/tool_spec.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

/// The bytes of a text from `begin` up to `end`.
struct TextSpan {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool operator==(const TextSpan&) const = default;
};

struct Message {
  std::string role{};  ///< "system", "user", "assistant" or "tool".
  std::string content{};
  /// An assistant's thinking. Without it, a <think> block in `content` is used.
  std::optional<std::string> reasoning_content{};
  std::vector<ToolCall> tool_calls{};  ///< An assistant's. A "tool" message answers each in turn.

  bool trained = true;                ///< False for a reply that is only context.
  std::vector<TextSpan> untrained{};  ///< The parts of a reply's `content` that are, in order.
  bool prefix = false;                ///< The reply is only begun, and the model goes on with it.

  bool operator==(const Message&) const = default;
};

/// What templates take for today unless they are given another date.
inline constexpr std::string_view kDefaultDate = "26 Jul 2024";

struct RenderOptions {
  /// Ends with the opening of an assistant's turn, or with a `prefix`, for the model to continue.
  bool add_generation_prompt = true;
  /// Whether a model that can think does so. Unset, the template decides.
  std::optional<bool> enable_thinking{};
  /// Such as "26 Jul 2024" or "2024-07-26", for `strftime_now` and Llama's `date_string`. It never
  /// comes from the clock, so a run repeats on another day.
  std::string date{kDefaultDate};
  /// What the model may call.
  std::vector<ToolSpec> tools{};
  /// An object of further variables for the template, as transformers' `chat_template_kwargs`.
  OrderedJson kwargs{};
};

/// A reply with its reasoning as a <think> block at the start of its content.
inline Message with_reasoning_inline(Message message) {
  const auto is_newline = [](std::int32_t code) { return code == '\n'; };
  const std::string thinking = std::exchange(message.reasoning_content, std::nullopt).value_or("");
  if (!detail::trim(thinking, detail::is_space).empty()) {
    const std::string block =
        concat("<think>\n", detail::trim(thinking, is_newline), "\n</think>\n\n");
    message.content.insert(0, block);
    for (TextSpan& span : message.untrained) {
      span = {span.begin + block.size(), span.end + block.size()};
    }
  }
  return message;
}

namespace detail {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

/// Whether the user has turned thinking off, in either place.
inline bool forbids_thinking(const RenderOptions& options) {
  return options.kwargs.contains("enable_thinking") ? options.kwargs.at("enable_thinking") == false
                                                    : options.enable_thinking == false;
}

inline bool is_reply(const Message& message) {
  return message.role == "assistant";
}

/// A reply whose leading <think> block has become its reasoning. It lacks its untrained spans.
inline Message with_reasoning_apart(Message message) {
  const auto is_newline = [](std::int32_t code) { return code == '\n'; };
  const std::string_view text = trim_left(message.content, is_space);
  const std::size_t close = text.find(kThinkClose);
  const std::size_t open = text.substr(0, close).find(kThinkOpen);
  if (!message.reasoning_content && close != text.npos && (open == 0 || open == text.npos)) {
    const std::size_t begin = open == 0 ? kThinkOpen.size() : 0;
    message.reasoning_content = trim(text.substr(begin, close - begin), is_newline);
    message.content = std::string(trim_left(text.substr(close + kThinkClose.size()), is_newline));
  }
  if (message.reasoning_content && trim(*message.reasoning_content, is_space).empty()) {
    message.reasoning_content.reset();
  }
  message.untrained.clear();
  return message;
}

inline OrderedJson marked_parts(const Message& message) {
  OrderedJson parts = OrderedJson::array();
  std::size_t at = 0;
  const auto add = [&](std::size_t end, bool trained) {
    if (end > at) {
      parts.push_back(
          {{"type", "text"}, {"text", message.content.substr(at, end - at)}, {"train", trained}});
    }
    at = end;
  };
  for (const TextSpan& span : message.untrained) {
    add(span.begin, true);
    add(span.end, false);
  }
  add(message.content.size(), true);
  return parts;
}

}  // namespace detail

/// Reads a list such as [{"role": "user", "content": "Hello"}], in any of the forms that
/// docs/data.md lists. A field that cannot be honoured is an error, unless `ignore` names it.
/// `Value` is Json, which sorts the keys of a call's arguments, or OrderedJson.
template <class Value = Json>
std::vector<Message> messages_from_json(const Value& list,
                                        const std::vector<std::string>& ignore = {}) {
  require(list.is_array(), "messages must be a list, but its type is ", list.type_name());
  return detail::MessageReader<Message>(ignore).read(list);
}

/// The form that `messages_from_json` reads back to the same messages: OpenAI's, without ids.
inline OrderedJson messages_to_json(const std::vector<Message>& messages) {
  OrderedJson list = OrderedJson::array();
  for (const Message& message : messages) {
    OrderedJson& item = list.emplace_back(OrderedJson::object());
    item["role"] = message.role;
    item["content"] =
        message.untrained.empty() ? OrderedJson(message.content) : detail::marked_parts(message);
    if (message.reasoning_content) {
      item["reasoning_content"] = *message.reasoning_content;
    }
    for (const ToolCall& call : message.tool_calls) {
      item["tool_calls"].push_back(
          detail::as_function({{"name", call.name}, {"arguments", call.arguments}}));
    }
    if (!message.trained) {
      item["weight"] = 0;
    }
    if (message.prefix) {
      item["prefix"] = true;
    }
  }
  return list;
}

}  // namespace cohort
