// Reads a text file as people save it, and gives UTF-8.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// `bytes` open with a UTF-16 byte-order mark. `what` names them in errors.
inline std::string utf16_to_utf8(std::string_view bytes, std::string_view what) {
  const std::size_t high = bytes[0] == '\xFE' ? 0 : 1;
  std::string text;
  std::size_t at = 2;
  const auto expect = [&](bool holds) {
    if (!holds) {
      fail(what, ", line ", std::count(text.begin(), text.end(), '\n') + 1,
           ": not valid UTF-16; save the file as UTF-8");
    }
  };
  const auto next_unit = [&] {
    expect(at + 2 <= bytes.size());
    at += 2;
    return static_cast<unsigned char>(bytes[at - 2 + high]) << 8 |
           static_cast<unsigned char>(bytes[at - 1 - high]);
  };
  while (at < bytes.size()) {
    int code = next_unit();
    if (code >= 0xD800 && code < 0xE000) {
      const int trail = next_unit();
      expect(code < 0xDC00 && trail >= 0xDC00 && trail < 0xE000);
      code = 0x10000 + ((code - 0xD800) << 10) + (trail - 0xDC00);
    }
    append_character(text, code);
  }
  return text;
}

/// The text of a file in UTF-8 or, with a byte-order mark, UTF-16. The mark is removed.
inline std::string read_text_file(const std::filesystem::path& path) {
  std::string bytes = read_file(path);
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    return utf16_to_utf8(bytes, path.string());
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) {
    bytes.erase(0, 3);
  }
  return bytes;
}

}  // namespace cohort::detail
