// A row of data, and the names that its columns usually have.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

struct Row {
  Json fields{};              ///< An object.
  Index line = 0;             ///< Where the row starts in its file, counting from 1.
  std::string file{};         ///< Or any name for the row's source.
  const char* unit = "line";  ///< What `line` counts: "row" in a file that has no lines.

  /// Such as "train.csv, line 7", to open a message with.
  std::string where() const { return concat(file, file.empty() ? "" : ", ", unit, " ", line); }
};

namespace detail {

/// Column names are compared in this form: " Ground Truth" is "ground_truth".
inline std::string column_key(std::string_view name) {
  std::string key;
  name = trim(name, is_space);
  for (std::size_t at = 0; at < name.size(); at += character_at(name, at).size) {
    const std::int32_t code = character_at(name, at).code;
    append_character(key, code < 0 || code == '-' || is_space(code) ? '_' : utf8proc_tolower(code));
  }
  return key;
}

using Names = std::vector<std::string_view>;

inline bool is_among(std::string_view name, const Names& names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

/// The other names of a canonical column, in ranks: a name of an earlier rank wins, and two of one
/// rank are ambiguous.
inline std::vector<Names> usual_names(std::string_view column) {
  if (column == "prompt") {
    return {{"question", "problem", "query", "instruction", "input"}};
  }
  if (column == "messages") {
    return {{"conversations", "conversation"}};
  }
  if (column == "answer") {
    return {{"ground_truth", "reward_model.ground_truth", "final_answer", "expected_answer"},
            {"target", "expected", "gold", "label"},
            {"solution"}};
  }
  if (column == "response") {
    return {{"completion", "output"}};
  }
  if (column == "system") {
    return {{"system_prompt"}};
  }
  return {};
}

/// The canonical column that `name` usually stands for, or an empty string.
inline std::string_view usual_column(std::string_view name) {
  const std::string key = column_key(name);
  for (const std::string_view column : {"prompt", "messages", "text", "tokens", "answer",
                                        "response", "chosen", "rejected", "system", "tools"}) {
    const std::vector<Names> ranks = usual_names(column);
    if (key == column || std::any_of(ranks.begin(), ranks.end(),
                                     [&](const Names& names) { return is_among(key, names); })) {
      return column;
    }
  }
  return {};
}

/// The value of text that is a JSON list or object, and otherwise null.
inline Json embedded_json(std::string_view text) {
  text = trim(text, is_space);
  if (!text.starts_with('[') && !text.starts_with('{')) {
    return {};
  }
  try {
    return parse_json(text, "");
  } catch (const InputError&) {
    return {};
  }
}

inline bool is_message_list(const Json& value) {
  return value.is_array() && !value.empty() &&
         (value[0].contains("role") || value[0].contains("from"));
}

}  // namespace detail
}  // namespace cohort
