// A row of data, and the names that its columns usually have.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/text/chat/tool_spec.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/keys.hpp"

namespace cohort {

struct Row {
  Json fields{};              ///< An object.
  Index line = 0;             ///< Where the row starts in its file, counting from 1.
  std::string file{};         ///< Or any name for the row's source.
  const char* unit = "line";  ///< What `line` counts: "row" in a file that has no lines.

  /// A second copy of the fields that hold objects within objects, as tools and their calls do,
  /// since `fields` sorts the keys that a model would see. A field that is edited leaves it behind.
  OrderedJson written{};

  /// Which columns gave what, and which are not used, in a line that `Columns` writes.
  std::string columns{};

  /// The fields as the file has them, with `DatasetOptions::keep_original`. Otherwise it is null.
  Json original{};

  /// Such as "train.csv, line 7", to open a message with.
  std::string where() const { return concat(file, file.empty() ? "" : ", ", unit, " ", line); }

  /// A field with its keys in the file's order, or null.
  OrderedJson in_order(const std::string& key) const {
    if (!fields.contains(key)) {
      return {};
    }
    const bool kept = written.contains(key) && Json(written.at(key)) == fields.at(key);
    return kept ? written.at(key) : OrderedJson(fields.at(key));
  }

  /// Sets a field, and keeps the order of its keys.
  void set(const std::string& key, OrderedJson value);
};

/// The columns that may say which of a row's tokens are trained.
inline constexpr std::array kMaskColumns{"completion_mask", "assistant_masks", "loss_mask",
                                         "action_mask"};

/// Whether the value holds an object within `depth` − 1 others.
template <class Value>
bool nests_objects(const Value& value, int depth = 2) {
  const int left = depth - (value.is_object() ? 1 : 0);
  return left == 0 ||
         (value.is_structured() && std::any_of(value.begin(), value.end(), [&](const Value& item) {
            return nests_objects(item, left);
          }));
}

/// Parsing in order takes quadratic time in an object's keys, so a wider one stays sorted.
inline constexpr Index kMostKeysInOrder = 4096;

inline bool fits_in_order(const Json& value) {
  return !value.is_structured() || ((value.is_array() || std::ssize(value) <= kMostKeysInOrder) &&
                                    std::all_of(value.begin(), value.end(), fits_in_order));
}

namespace detail {

/// Sets a field to `value`, which is the parse of `text`.
inline void set_parsed(Row& row, const std::string& key, Json value, std::string_view text) {
  if (nests_objects(value) && fits_in_order(value)) {
    row.written[key] = OrderedJson::parse(trim(text, is_space));
  }
  row.fields[key] = std::move(value);
}

/// The other names of a canonical column, in ranks: a name of an earlier rank wins, and two of one
/// rank are ambiguous.
inline std::vector<Names> usual_names(std::string_view column) {
  static const std::map<std::string_view, std::vector<Names>> kNames{
      {"prompt", {{"question", "problem", "query", "instruction", "input", "question_stem"}}},
      {"messages", {{"conversations", "conversation", "input.messages"}}},
      {"tokens", {{"input_ids"}}},
      {"answer",
       {{"ground_truth", "reward_model.ground_truth", "final_answer", "expected_answer"},
        {"target", "expected", "gold", "label"},
        {"solution"},
        {"reference_answer", "answerkey", "answer_key", "answers.text"}}},
      {"response", {{"completion", "output"}}},
      {"chosen", {{"chosen_response", "chosen_messages", "preferred_output"}}},
      {"rejected", {{"rejected_response", "rejected_messages", "non_preferred_output"}}},
      {"system", {{"system_prompt"}}},
      {"tools", {{"functions", "input.tools"}}},
      {"history", {{"chat_history"}}},
      {"choices", {{"options", "endings", "answer_choices"}}}};
  return kNames.contains(column) ? kNames.at(column) : std::vector<Names>();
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

template <class Value>
bool is_message(const Value& value) {
  return value.contains("role") || (value.contains("from") && value.contains("value"));
}

template <class Value>
bool is_message_list(const Value& value) {
  return value.is_array() && !value.empty() && is_message(value[0]);
}

}  // namespace detail

inline void Row::set(const std::string& key, OrderedJson value) {
  fields[key] = Json(value);
  if (nests_objects(value)) {
    written[key] = std::move(value);
  } else if (written.contains(key)) {
    written.erase(key);
  }
}

}  // namespace cohort
