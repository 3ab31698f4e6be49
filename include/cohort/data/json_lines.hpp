// Reads JSON Lines: one object a line.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/data/row.hpp"
#include "cohort/data/text_reader.hpp"

namespace cohort::detail {

/// Parses a value that starts on `line` of the reader's file.
inline Json parse_value(const TextReader& reader, std::string_view text, Index line) {
  reader.check(text, line);
  try {
    return parse_json(text, "");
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
