// The names of columns and fields, and values, as people write them.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/json.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// Names are compared in this form: " Ground Truth" is "ground_truth".
inline std::string column_key(std::string_view name) {
  std::string key;
  name = trim(name, is_space);
  for (std::size_t at = 0; at < name.size();) {
    const auto [code, size] = character_at(name, at);
    if (code < 0 || code == '-' || is_space(code)) {
      key += '_';
    } else if (code < 0x80) {
      key += static_cast<char>(code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code);
    } else {
      append_character(key, utf8proc_tolower(code));
    }
    at += size;
  }
  return key;
}

using Names = std::vector<std::string_view>;

inline bool is_among(std::string_view name, const Names& names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// Whether the user has listed the name whose `column_key` is `key`.
inline bool is_listed(std::string_view key, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const auto& name) { return column_key(name) == key; });
}

/// The value of text that is a JSON list or object, and otherwise null.
template <class Value = Json>
Value embedded_json(std::string_view text) {
  text = trim(text, is_space);
  if (!text.starts_with('[') && !text.starts_with('{')) {
    return {};
  }
  try {
    return parse_json<Value>(text, "");
  } catch (const InputError&) {
    return {};
  }
}

/// Null, or nothing but white space.
template <class Value>
bool is_blank(const Value& value) {
  return value.is_null() || (value.is_string() &&
                             trim(value.template get_ref<const std::string&>(), is_space).empty());
}

/// Blank, or a list or an object without items.
template <class Value>
bool is_empty(const Value& value) {
  return is_blank(value) || (value.is_structured() && value.empty());
}

}  // namespace cohort::detail
