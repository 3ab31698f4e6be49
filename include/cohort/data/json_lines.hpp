// Reads JSON Lines: one object a line.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/data/row.hpp"
#include "cohort/data/text_reader.hpp"

namespace cohort::detail {

/// JSON text in the place of what Python writes for numbers that JSON lacks. NaN, which is how
/// pandas marks a missing value, becomes null, and an infinity becomes a string.
inline std::string without_python_numbers(std::string_view text) {
  std::string json;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.substr(at);
    std::string_view word = rest.substr(0, quoted && rest[0] == '\\' ? 2 : 1);
    quoted = quoted != (word == "\"");
    for (const std::string_view number : {"NaN", "Infinity", "-Infinity"}) {
      word = !quoted && rest.starts_with(number) ? number : word;
    }
    if (quoted || word.size() == 1) {
      json += word;
    } else {
      json += word == "NaN" ? "null" : concat('"', word, '"');
    }
    at += word.size();
  }
  return json;
}

/// Parses a value that starts on `line` of the reader's file.
template <class Value = Json>
Value parse_value(const TextReader& reader, std::string_view text, Index line) {
  reader.check(text, line);
  const bool suspect = text.find("NaN") != text.npos || text.find("Infinity") != text.npos;
  try {
    return suspect ? parse_json<Value>(without_python_numbers(text), "")
                   : parse_json<Value>(text, "");
  } catch (const InputError& error) {
    // The parser saw this value alone, so it counts lines from there.
    constexpr std::string_view kLine = "at line ";
    std::string cause = error.what();
    Index within = 1;
    if (const std::size_t at = cause.find(kLine); at != std::string::npos) {
      std::from_chars(cause.data() + at + kLine.size(), cause.data() + cause.size(), within);
      cause.replace(at, cause.find(',', at) + 1 - at, "at");
    }
    fail(reader.where(line + within - 1), cause);
  }
}

inline Row parse_row(const TextReader& reader, std::string_view text, Index line) {
  Row row = reader.row_at(line);
  row.fields = parse_value(reader, text, line);
  if (!row.fields.is_object()) {
    fail(row.where(), ": a row must be a JSON object, not ", excerpt(row.fields));
  }
  if (nests_objects(row.fields, 3) && fits_in_order(row.fields)) {
    OrderedJson whole = parse_value<OrderedJson>(reader, text, line);
    for (auto member = whole.begin(); member != whole.end(); ++member) {
      if (nests_objects(*member)) {
        row.written[member.key()] = std::move(*member);
      }
    }
  }
  return row;
}

inline std::optional<Row> next_json_line(TextReader& reader) {
  if (reader.peek() < 0) {
    return std::nullopt;
  }
  const Index line = reader.line();
  const std::string_view text = trim_right(reader.take_line(), is_space);
  if (text == "[" || text == "{") {
    fail(reader.where(line),
         ": this looks like indented JSON; write one whole object on each line");
  }
  return parse_row(reader, text, line);
}

}  // namespace cohort::detail
