// Files of experiences, as JSON Lines or in a checksummed binary form.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/file.hpp"
#include "cohort/data/files/input.hpp"
#include "cohort/io/experience_binary.hpp"
#include "cohort/io/experience_json.hpp"
#include "cohort/text/text_file.hpp"

namespace cohort {

enum class ExperienceFormat { json_lines, binary };

/// Checks the rows, and replaces the file atomically.
inline void write_experiences(const std::filesystem::path& path,
                              const std::vector<Experience>& rows,
                              ExperienceFormat format = ExperienceFormat::json_lines) {
  check(rows);
  AtomicWriter out(path);
  if (format == ExperienceFormat::binary) {
    detail::write_binary_experiences(out, rows);
  } else {
    for (const Experience& row : rows) {
      out.write(concat("{", detail::json_members(row, true), "}\n"));
    }
  }
  out.commit();
}

/// Reads a file or a pipe in either format, whatever its name, and checks every row. Text may have
/// a byte-order mark, blank lines and any line ends. Errors name the line, the row and the field.
/// Gzip and Zstandard are unpacked, and "-" is standard input.
inline std::vector<Experience> read_experiences(const std::filesystem::path& path) {
  detail::ByteSource input(path);
  std::string bytes = input.read_all();
  if (bytes.starts_with(detail::kExperienceMagic)) {
    return detail::read_binary_experiences(bytes, input.name());
  }
  const std::string decoded = detail::decode_text(std::move(bytes), input.name());
  const std::string_view text = decoded;
  std::vector<Experience> rows;
  Index number = 1;
  for (std::size_t at = 0; at < text.size(); ++number) {
    const std::size_t end = std::min(text.find('\n', at), text.size());
    const std::string_view line = text.substr(at, end - at);
    if (line.find_first_not_of(" \t") != std::string_view::npos) {
      rows.push_back(
          from_json_line(line, concat(input.name(), ", line ", number), std::ssize(rows)));
    }
    at = end + 1;
  }
  return rows;
}

}  // namespace cohort
