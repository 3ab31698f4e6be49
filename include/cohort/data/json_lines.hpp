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
    detail::require_utf8(line, where);
    detail::require(content != "[" && content != "{", where,
                    ": this looks like indented JSON; write one whole object on each line");
    Json fields = detail::parse_json(content, where);
    if (!fields.is_object()) {
      detail::fail(where, ": a row must be a JSON object, not ", detail::excerpt(fields));
    }
    rows.push_back({std::move(fields), number});
  }
  return rows;
}

}  // namespace cohort
