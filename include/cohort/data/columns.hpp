// Finds the columns of a row, and gives them the names that training reads.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/data/conversation.hpp"
#include "cohort/data/row.hpp"

namespace cohort {

/// Which field holds what. A name may reach into an object, as "reward_model.ground_truth" does,
/// and its case does not matter. A column that is left empty is looked for by its usual names;
/// "-" says that there is none.
struct Columns {
  std::string prompt{};
  std::string messages{};
  std::string text{};
  std::string tokens{};
  std::string system{};
  std::string answer{};
  std::string response{};
  std::string chosen{};
  std::string rejected{};
  std::string tools{};
  bool needs_prompt = true;  ///< false for rows that are only graded

  /// The canonical row: exactly one of `prompt` (a string), `messages`, `text` and `tokens`, and
  /// where there are any, `answer` (as it was), the strings `response`, `chosen` and `rejected`,
  /// and the list `tools`. The row's own fields stay; one whose name is needed becomes
  /// `original_NAME`. Two columns that could both be meant are an error.
  Row operator()(Row row) const;
};

namespace detail {

inline bool is_blank(const Json& value) {
  return value.is_null() ||
         (value.is_string() && trim(value.get_ref<const std::string&>(), is_space).empty());
}

/// The member that `name` stands for, or nullptr.
inline const Json* find_column(const Json& object, std::string_view name, const Row& row) {
  if (!object.is_object()) {
    return nullptr;
  }
  if (const auto exact = object.find(std::string(name)); exact != object.end()) {
    return &*exact;
  }
  const std::string key = column_key(name);
  const Json* found = nullptr;
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (column_key(member.key()) == key) {
      require(found == nullptr, row.where(), ": two columns are called '", name,
              "', but for case; rename one");
      found = &*member;
    }
  }
  const std::size_t dot = name.find('.');
  if (found != nullptr || dot == std::string_view::npos) {
    return found;
  }
  const Json* outer = find_column(object, name.substr(0, dot), row);
  return outer == nullptr ? nullptr : find_column(*outer, name.substr(dot + 1), row);
}

[[noreturn]] inline void fail_without(const Row& row, std::string_view what) {
  Json names = Json::array();
  for (const auto& member : row.fields.items()) {
    names.push_back(member.key());
  }
  fail(row.where(), ": the row has no ", what, "; its columns are ",
       names.dump(-1, ' ', false, Json::error_handler_t::replace).substr(0, 300));
}

/// A value, and the name under which it was found.
struct Cell {
  std::string name{};
  Json value{};
};

inline Cell find_cell(const Row& row, std::string_view column, const std::string& given) {
  if (given == "-") {
    return {};
  }
  const std::string name(given.empty() ? column : given);
  const Json* exact = find_column(row.fields, name, row);
  if (!given.empty() && exact == nullptr) {
    fail_without(row, concat("column '", given, "', which is named as its ", column));
  }
  // An empty answer is missing; it is not for another column to fill.
  if (exact != nullptr) {
    return {name, *exact};
  }
  for (const Names& rank : usual_names(column)) {
    Cell cell;
    for (const std::string_view usual : rank) {
      const Json* value = find_column(row.fields, usual, row);
      if (value == nullptr || (!cell.name.empty() && is_blank(*value))) {
        continue;
      }
      require(is_blank(cell.value) || cell.value == *value, row.where(), ": either '", cell.name,
              "' or '", usual, "' could be the ", column, "; name its column",
              cell.name == "instruction" ? ", or use the alpaca preprocessor" : "");
      cell = {std::string(usual), *value};
    }
    if (!cell.name.empty()) {
      return cell;
    }
  }
  return {};
}

inline std::string place_of(const Row& row, const Cell& cell) {
  return concat(row.where(), ": '", cell.name, "'");
}

/// A spreadsheet turns a prompt of digits into a number, so numbers are text here.
inline std::string text_of(const Row& row, const Cell& cell) {
  return cell.value.is_number()
             ? cell.value.dump()
             : convert_json<std::string>(cell.value, [&] { return place_of(row, cell); });
}

/// A list, or a string that holds one.
inline Json list_of(const Row& row, const Cell& cell) {
  Json list = cell.value.is_string() ? embedded_json(cell.value.get<std::string>()) : cell.value;
  require(list.is_array(), place_of(row, cell), " must be a list in JSON, not ",
          excerpt(cell.value));
  return list;
}

inline Json tokens_of(const Row& row, const Cell& cell) {
  Json list = list_of(row, cell);
  for (Json& item : list) {
    const std::string digits = item.is_string() ? item.get<std::string>() : "";
    Token token = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), token);
    if (error == std::errc() && end == digits.data() + digits.size()) {
      item = token;
    }
  }
  return convert_json<std::vector<Token>>(list, [&] { return place_of(row, cell); });
}

inline int named_prompts(const Columns& columns) {
  int count = 0;
  for (const auto* name : {&columns.prompt, &columns.messages, &columns.text, &columns.tokens}) {
    count += name->empty() || *name == "-" ? 0 : 1;
  }
  return count;
}

/// The canonical name and value of the row's prompt; an empty name if it has none.
inline Cell find_prompt(const Row& row, const Columns& columns) {
  const std::pair<std::string, const std::string&> kinds[] = {{"messages", columns.messages},
                                                              {"tokens", columns.tokens},
                                                              {"prompt", columns.prompt},
                                                              {"text", columns.text}};
  const int named = named_prompts(columns);
  require(named <= 1, "name the column of only one of prompt, messages, text and tokens");
  std::string kind;
  Cell found;
  for (const auto& [column, given] : kinds) {
    // Beside messages or tokens, a `question` is just a note. Beside `text`, either may be meant.
    const bool is_note = !kind.empty() && find_column(row.fields, column, row) == nullptr;
    Cell cell = is_note || (named == 1 && given.empty()) ? Cell() : find_cell(row, column, given);
    const bool is_raw = column == "text" && cell.value.is_string();  // where spaces are tokens
    if (is_raw ? cell.value.get_ref<const std::string&>().empty() : is_blank(cell.value)) {
      continue;
    }
    require(kind.empty(), row.where(), ": the row has both '", found.name, "' and '", cell.name,
            "'; keep one, or name the column to use");
    kind = column;
    found = std::move(cell);
  }
  if (kind == "messages" || (kind == "prompt" && found.value.is_array())) {
    return {"messages", canonical_messages(list_of(row, found), place_of(row, found))};
  }
  if (kind == "tokens") {
    return {kind, tokens_of(row, found)};
  }
  return kind.empty() ? Cell() : Cell{kind, text_of(row, found)};
}

/// A reply is a string, or messages that end with the assistant's. Any messages before that are
/// the prompt, and go to `history`.
inline std::string reply_of(const Row& row, const Cell& cell, Json& history) {
  if (!cell.value.is_structured()) {
    return text_of(row, cell);
  }
  Json messages = canonical_messages(cell.value.is_array() ? cell.value : Json::array({cell.value}),
                                     place_of(row, cell));
  const Json last = messages.back();
  require(last["role"] == "assistant" && last.value("tool_calls", Json()).empty(),
          place_of(row, cell), " must end with a text message of the assistant");
  messages.erase(messages.size() - 1);
  if (!messages.empty()) {
    require(history.is_null() || history == messages, place_of(row, cell),
            " must differ from the row's other replies only in its last message");
    history = std::move(messages);
  }
  return last["content"];
}

/// Sets a canonical field. A field that differs from it only in case is renamed.
inline void put_field(Json& fields, const std::string& key, Json value) {
  for (auto member = fields.begin(); member != fields.end(); ++member) {
    if (member.key() != key && column_key(member.key()) == key && !fields.contains(key)) {
      fields[key] = std::move(*member);
      fields.erase(member);
      break;
    }
  }
  if (const auto found = fields.find(key); found != fields.end() && *found != value) {
    set_aside(fields, key);
  }
  if (value.is_null()) {
    fields.erase(key);
  } else {
    fields[key] = std::move(value);
  }
}

}  // namespace detail

inline Row Columns::operator()(Row row) const {
  using detail::Cell;
  require(row.fields.is_object(), row.where(), ": a row must be a JSON object");
  std::vector<Cell> found;
  Json history;
  for (const auto& [column, given] :
       {std::pair{"response", &response}, {"chosen", &chosen}, {"rejected", &rejected}}) {
    const Cell cell = detail::find_cell(row, column, *given);
    // A field that only has a reply's name, such as "chosen": true, is not a reply.
    if (cell.value.is_string() || cell.value.is_number() || cell.value.contains("role") ||
        cell.value.contains("from") || detail::is_message_list(cell.value) ||
        (!given->empty() && !cell.value.is_null())) {
      found.push_back({column, detail::reply_of(row, cell, history)});
    }
  }
  const Cell expected = detail::find_cell(row, "answer", answer);
  found.push_back({"answer", detail::is_blank(expected.value) ? Json() : expected.value});
  if (const Cell cell = detail::find_cell(row, "tools", tools); !detail::is_blank(cell.value)) {
    found.push_back({"tools", detail::list_of(row, cell)});
  }
  Json prefix;
  if (needs_prompt) {
    const bool named = detail::named_prompts(*this) > 0;
    const Cell input = history.is_null() || named ? detail::find_prompt(row, *this)
                                                  : Cell{"messages", std::move(history)};
    if (input.name.empty()) {
      detail::fail_without(row, "prompt, or it is empty; fill it in or name its column");
    }
    for (const char* column : {"prompt", "messages", "text", "tokens"}) {
      found.push_back({column, input.name == column ? input.value : Json()});
    }
    if (const Cell cell = detail::find_cell(row, "system", system); !detail::is_blank(cell.value)) {
      prefix.push_back(detail::text_message("system", detail::text_of(row, cell)));
    }
  }
  for (Cell& cell : found) {
    detail::put_field(row.fields, cell.name, std::move(cell.value));
  }
  return with_prefix(std::move(row), prefix);
}

}  // namespace cohort
