// Brings the conversations in rows to one form: a list of {"role", "content"}.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "cohort/data/row.hpp"

namespace cohort {
namespace detail {

inline Json text_message(std::string_view role, Json content) {
  return {{"role", role}, {"content", std::move(content)}};
}

inline std::string canonical_role(std::string_view name) {
  std::string role = column_key(name);
  if (role == "human") {
    return "user";
  }
  if (is_among(role, {"gpt", "bot", "model"})) {
    return "assistant";
  }
  return is_among(role, {"observation", "function"}) ? "tool" : role;
}

/// Takes OpenAI's form or ShareGPT's. Members that are null, as Parquet pads them, are dropped.
inline Json canonical_message(const Json& item, const std::string& where) {
  if (!item.is_object()) {
    fail(where, " must be an object with a role and content, not ", excerpt(item));
  }
  Json message = Json::object();
  for (const auto& member : item.items()) {
    const std::string key = column_key(member.key());
    if (!member.value().is_null()) {
      message[key == "from" ? "role" : key == "value" ? "content" : key] = member.value();
    }
  }
  const std::string role = canonical_role(field<std::string>(message, "role", where));
  message["role"] = role;
  require(message.contains("content") || message.contains("tool_calls"), where, " has no content");
  Json& content = message.emplace("content", "").first.value();
  if (role == "function_call") {
    const Json calls = content.is_string() ? embedded_json(content.get<std::string>()) : content;
    require(calls.is_structured(), where, ": a function_call must hold JSON");
    message = text_message("assistant", "");
    for (const Json& call : calls.is_array() ? calls : Json::array({calls})) {
      message["tool_calls"].push_back({{"type", "function"}, {"function", call}});
    }
  } else if (content.is_array()) {
    std::string text;
    for (const Json& part : content) {
      require(part.contains("text"), where, " has a part that is not text: ", excerpt(part));
      text += field<std::string>(part, "text", where);
    }
    content = text;
  } else if (!content.is_string()) {
    content = content.dump();
  }
  return message;
}

/// Keeps a field under another name, for rewards to see, when its own name is needed.
inline void set_aside(Json& fields, const std::string& key) {
  if (const auto found = fields.find(key); found != fields.end()) {
    Json value = std::move(*found);
    fields.erase(found);
    if (!value.is_null()) {
      fields.emplace("original_" + key, std::move(value));
    }
  }
}

}  // namespace detail

/// A conversation in OpenAI's form or ShareGPT's, as `messages_from_json` reads it. Errors start
/// with `where`.
inline Json canonical_messages(const Json& list, const std::string& where) {
  if (!list.is_array() || list.empty()) {
    fail(where, " must be a list of messages in JSON, not ", excerpt(list));
  }
  Json messages = Json::array();
  for (const Json& item : list) {
    messages.push_back(
        detail::canonical_message(item, concat(where, ", message ", messages.size() + 1)));
  }
  return messages;
}

/// Puts the messages of `prefix`, such as a system prompt or worked examples, before those of a
/// canonical row, and after its own system message. A `prompt` becomes `messages`.
inline Row with_prefix(Row row, const Json& prefix) {
  if (prefix.empty()) {
    return row;
  }
  Json messages = canonical_messages(prefix, "the conversation prefix");
  Json own = row.fields.value("messages", Json());
  if (const Json* prompt = find_field(row.fields, "prompt", row.where())) {
    own = prompt->is_array() ? *prompt : Json::array({detail::text_message("user", *prompt)});
    detail::set_aside(row.fields, "prompt");
  }
  require(!own.is_null(), row.where(),
          ": a system message or a prefix needs a row with a prompt or messages");
  own = canonical_messages(own, row.where());
  auto rest = own.begin();
  if (own[0]["role"] == "system") {
    if (messages[0]["role"] != "system") {
      messages.insert(messages.begin(), own[0]);
    }
    require(messages[0] == *rest++, row.where(),
            ": the row has a system message, and is given another; keep one");
  }
  messages.insert(messages.end(), rest, own.end());
  row.fields["messages"] = std::move(messages);
  return row;
}

}  // namespace cohort
