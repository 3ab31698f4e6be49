// The messages of a conversation, and the options for laying them out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

struct Message {
  std::string role{};  ///< "system", "user" or "assistant".
  std::string content{};
  /// An assistant's thinking, for Qwen3. Without it, a <think> block in `content` is used.
  std::optional<std::string> reasoning_content{};
};

struct RenderOptions {
  /// Ends with the opening of an assistant's turn, for the model to continue.
  bool add_generation_prompt = true;
  /// For Qwen3. When false, the generation prompt holds an empty <think> block.
  bool enable_thinking = true;
  /// For Llama 3.1 and 3.2. It never comes from the clock, so a run repeats on another day.
  std::string date = "26 Jul 2024";
};

/// Reads a list such as [{"role": "user", "content": "Hello"}]. Tool calls are refused.
inline std::vector<Message> messages_from_json(const Json& list) {
  detail::require(list.is_array(), "messages must be a list, but its type is ", list.type_name());
  std::vector<Message> messages;
  for (const Json& item : list) {
    const auto has = [&](const char* key) { return item.contains(key) && !item.at(key).is_null(); };
    const auto text = [&](const char* key) {
      detail::require(has(key) && item.at(key).is_string(), "message ", messages.size() + 1,
                      " needs a string '", key, "'");
      return item.at(key).get<std::string>();
    };
    detail::require(!has("tool_calls") || item.at("tool_calls").empty(), "message ",
                    messages.size() + 1, " has tool_calls, which are not supported");
    Message message;
    message.role = text("role");
    message.content = text("content");
    if (has("reasoning_content")) {
      message.reasoning_content = text("reasoning_content");
    }
    messages.push_back(std::move(message));
  }
  return messages;
}

}  // namespace cohort
