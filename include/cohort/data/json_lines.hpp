// Reads JSON Lines: one object a line.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"
#include "cohort/data/text_file.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {
namespace detail {

inline Json parse_row(std::string_view line, std::string_view where) {
  require_utf8(line, where);
  require(line != "[" && line != "{", where,
          ": this looks like indented JSON; write one whole object on each line");
  Json fields;
  try {
    fields = parse_json(line, where);
  } catch (const InputError& error) {
    // The parser saw this line alone, so its own line number would mislead.
    constexpr std::string_view kFirstLine = "line 1, ";
    std::string message = error.what();
    const std::size_t at = std::min(message.find(kFirstLine, where.size()), message.size());
    fail(message.erase(at, kFirstLine.size()));
  }
  if (!fields.is_object()) {
    fail(where, ": a row must be a JSON object, not ", excerpt(fields));
  }
  return fields;
}

}  // namespace detail

struct Row {
  Json fields{};   ///< An object.
  Index line = 0;  ///< Where the row is in its file, counting from 1.
};

/// The rows of a file, in UTF-8 or, with a byte-order mark, UTF-16. Lines end in LF, CRLF or CR,
/// and blank ones are skipped. A bad row is an error that gives the file, the line and the cause.
inline std::vector<Row> read_json_lines(const std::filesystem::path& path) {
  const std::string text = detail::read_text_file(path);
  std::vector<Row> rows;
  std::string_view rest = text;
  for (Index number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest.size(), 1));
    const std::string_view content = detail::trim(line, detail::is_space);
    if (content.empty()) {
      continue;
    }
    const std::string where = detail::concat(path.string(), ", line ", number);
    rows.push_back({detail::parse_row(content, where), number});
  }
  return rows;
}

}  // namespace cohort
