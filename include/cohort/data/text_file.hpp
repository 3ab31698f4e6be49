// Reads a text file as people save it, and gives UTF-8.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {
namespace detail {

/// Moves the whole characters at the start of `bytes` to the end of `text`, as UTF-8. Returns false
/// at a broken one.
inline bool decode_utf16(std::string_view& bytes, bool big_endian, std::string& text) {
  const auto unit = [&](std::size_t at) {
    return static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
  };
  while (bytes.size() >= 2) {
    const int lead = unit(0);
    const bool is_pair = lead >= 0xD800 && lead < 0xE000;
    if (is_pair && bytes.size() < 4) {
      break;
    }
    if (is_pair && (lead >= 0xDC00 || unit(2) < 0xDC00 || unit(2) >= 0xE000)) {
      return false;
    }
    append_character(text, is_pair ? 0x10000 + ((lead - 0xD800) << 10) + (unit(2) - 0xDC00) : lead);
    bytes.remove_prefix(is_pair ? 4 : 2);
  }
  return true;
}

/// The text of a file's bytes, as `read_text_file` gives it. `what` names them in errors.
inline std::string decode_text(std::string bytes, std::string_view what) {
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    std::string_view rest = std::string_view(bytes).substr(2);
    if (!decode_utf16(rest, bytes[0] == '\xFE', text) || !rest.empty()) {
      fail(what, ", line ", std::count(text.begin(), text.end(), '\n') + 1,
           ": not valid UTF-16; save the file as UTF-8");
    }
  } else {
    text = std::move(bytes);
    text.erase(0, text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }
  for (std::size_t i = 0; i < text.size(); ++i) {
    text[i] = text[i] == '\r' && text[i + 1] != '\n' ? '\n' : text[i];
  }
  return text;
}

}  // namespace detail

/// The text of a file of up to `most_bytes`, in UTF-8 or, with a byte-order mark, UTF-16. The mark
/// is removed, and a carriage return that ends a line alone becomes a line feed.
inline std::string read_text_file(const std::filesystem::path& path, Index most_bytes) {
  return detail::decode_text(read_file(path, most_bytes), path.string());
}

}  // namespace cohort
