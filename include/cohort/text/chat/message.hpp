// The messages of a conversation, and the options for laying them out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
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

struct RenderOptions {
  /// Ends with the opening of an assistant's turn, or with a `prefix`, for the model to continue.
  bool add_generation_prompt = true;
  /// For Qwen3. When false, the generation prompt holds an empty <think> block.
  bool enable_thinking = true;
  /// For Llama 3.1 and 3.2. It never comes from the clock, so a run repeats on another day.
  std::string date = "26 Jul 2024";
  /// What the model may call.
  std::vector<ToolSpec> tools{};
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
