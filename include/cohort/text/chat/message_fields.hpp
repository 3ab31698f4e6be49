// Hands out the fields of a message or of one of its parts, so that none is dropped unseen.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/chat/tool_spec.hpp"
#include "cohort/text/keys.hpp"

namespace cohort::detail {

/// Case and stray spaces in names do not matter. A null, as Arrow pads rows with, is absent.
class MessageFields {
 public:
  /// `object` must outlive this. Errors start with `what`.
  MessageFields(const OrderedJson& object, std::string what,
                const std::vector<std::string>& ignore = {})
      : what_(std::move(what)) {
    if (!object.is_object()) {
      fail(what_, " must be an object with a role and content, not ", excerpt(object));
    }
    for (auto member = object.begin(); member != object.end(); ++member) {
      if (std::string key = column_key(member.key());
          !member->is_null() && !is_listed(key, ignore)) {
        left_.emplace_back(std::move(key), &*member);
      }
    }
  }

  const std::string& what() const { return what_; }

  bool has(std::string_view name) const {
    return std::ranges::any_of(left_, [&](const Field& field) { return field.first == name; });
  }

  /// The value under any of these names, or nullptr. Two that differ are an error.
  const OrderedJson* take(const Names& names) {
    Field found{"", nullptr};
    for (const Field& field : left_) {
      if (is_among(field.first, names) && (found.second == nullptr || !is_empty(*field.second))) {
        require(
            found.second == nullptr || is_empty(*found.second) || *found.second == *field.second,
            what_, " has both '", found.first, "' and '", field.first, "'; keep one");
        found = field;
      }
    }
    std::erase_if(left_, [&](const Field& field) { return is_among(field.first, names); });
    return found.second;
  }

  std::optional<std::string> take_text(const Names& names) {
    const OrderedJson* value = take(names);
    if (value == nullptr) {
      return std::nullopt;
    }
    require(value->is_string(), what_, " needs a string '", names[0], "'");
    return value->get<std::string>();
  }

  /// Whether it is to be trained, if any of these names says so: as 0 or 1, or false or true.
  std::optional<bool> take_mark(const Names& names) {
    std::optional<bool> trained;
    for (const std::string_view name : names) {
      if (const OrderedJson* mark = take({name})) {
        if (!mark->is_boolean() && *mark != 0 && *mark != 1) {
          fail(what_, " has ", name, " = ", excerpt(*mark),
               ", but a token is either trained or not; make it 0 or 1");
        }
        trained = trained.value_or(true) && (*mark == true || *mark == 1);
      }
    }
    return trained;
  }

  /// Refuses whatever was not taken, unless it is empty, only describes the message, or is listed.
  void finish(const std::vector<std::string>& ignore = {}) const {
    for (const auto& [key, value] : left_) {
      if (!is_empty(*value) && *value != false && !is_metadata(key) && !is_listed(key, ignore)) {
        fail(what_, " has the field '", key, "', which the chat template has no place for; ",
             "put it into the content or remove it, or in a dataset list it in columns.ignore");
      }
    }
  }

 private:
  using Field = std::pair<std::string, const OrderedJson*>;

  // Those of the providers' APIs, and of WildChat.
  static bool is_metadata(std::string_view key) {
    return is_among(key,
                    {"id", "type", "index", "status", "metadata", "annotations", "signature",
                     "cache_control", "timestamp", "finish_reason", "usage", "language", "country",
                     "state", "hashed_ip", "header", "redacted", "toxic", "turn_identifier"});
  }

  std::string what_;
  std::vector<Field> left_;
};

}  // namespace cohort::detail
