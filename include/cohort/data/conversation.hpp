// Brings the conversations in rows to one form, and puts messages before them.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cohort/data/row.hpp"
#include "cohort/text/chat/message.hpp"

namespace cohort {
namespace detail {

/// `messages_from_json` for a list that may not be empty. Errors start with `where`.
inline std::vector<Message> read_messages(const OrderedJson& list, const std::string& where,
                                          const std::vector<std::string>& ignore = {}) {
  if (!list.is_array() || list.empty()) {
    fail(where, " must be a list of messages in JSON, not ", excerpt(list));
  }
  return with_place([&] { return messages_from_json(list, ignore); }, where, ", ");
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

/// Puts the messages of `prefix`, such as a system prompt or worked examples, before those of a
/// canonical row, and after its own system message. A `prompt` becomes `messages`.
inline Row with_prefix(Row row, const Json& prefix) {
  if (prefix.empty()) {
    return row;
  }
  std::vector<Message> messages = detail::read_messages(prefix, "the conversation prefix");
  OrderedJson given = row.in_order("messages");
  if (find_field(row.fields, "prompt", row.where()) != nullptr) {
    given = row.in_order("prompt");
    given = given.is_array() ? given : OrderedJson::array({{{"role", "user"}, {"content", given}}});
    detail::set_aside(row.fields, "prompt");
  }
  require(!given.is_null(), row.where(),
          ": a system message or a prefix needs a row with a prompt or messages");
  const std::vector<Message> own = detail::read_messages(given, row.where());
  auto rest = own.begin();
  if (own[0].role == "system") {
    if (messages[0].role != "system") {
      messages.insert(messages.begin(), own[0]);
    }
    require(messages[0] == *rest++, row.where(),
            ": the row has a system message, and is given another; keep one");
  }
  messages.insert(messages.end(), rest, own.end());
  row.set("messages", messages_to_json(messages));
  return row;
}

}  // namespace cohort
