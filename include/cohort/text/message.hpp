// The messages of a conversation, and the options for laying them out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/tool_spec.hpp"

namespace cohort {

struct Message {
  std::string role{};  ///< "system", "user", "assistant" or "tool".
  std::string content{};
  /// An assistant's thinking, for Qwen3. Without it, a <think> block in `content` is used.
  std::optional<std::string> reasoning_content{};
  std::vector<ToolCall> tool_calls{};  ///< An assistant's. A "tool" message answers each in turn.
};

struct RenderOptions {
  /// Ends with the opening of an assistant's turn, for the model to continue.
  bool add_generation_prompt = true;
  /// For Qwen3. When false, the generation prompt holds an empty <think> block.
  bool enable_thinking = true;
  /// For Llama 3.1 and 3.2. It never comes from the clock, so a run repeats on another day.
  std::string date = "26 Jul 2024";
  /// What the model may call.
  std::vector<ToolSpec> tools{};
};

/// Reads a list such as [{"role": "user", "content": "Hello"}]. Tool calls have OpenAI's form.
/// `Value` is Json, which sorts the keys of their arguments, or OrderedJson.
template <class Value = Json>
std::vector<Message> messages_from_json(const Value& list) {
  require(list.is_array(), "messages must be a list, but its type is ", list.type_name());
  std::vector<Message> messages;
  for (const Value& item : list) {
    const auto has = [&](const char* key) { return item.contains(key) && !item.at(key).is_null(); };
    const auto text = [&](const char* key) {
      require(has(key) && item.at(key).is_string(), "message ", messages.size() + 1,
              " needs a string '", key, "'");
      return item.at(key).template get<std::string>();
    };
    Message message;
    message.role = text("role");
    if (has("tool_calls")) {
      const std::string what = concat("message ", messages.size() + 1, ": ");
      require(item.at("tool_calls").is_array(), what, "tool_calls must be a list");
      for (const Value& call : item.at("tool_calls")) {
        message.tool_calls.push_back(detail::call_from_json(call, what + "one of its tool_calls"));
      }
    }
    if (has("content") || message.tool_calls.empty()) {
      message.content = text("content");
    }
    if (has("reasoning_content")) {
      message.reasoning_content = text("reasoning_content");
    }
    messages.push_back(std::move(message));
  }
  return messages;
}

}  // namespace cohort
