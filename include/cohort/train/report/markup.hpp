// Text and numbers for HTML and SVG.
#pragma once

#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// Control characters but for the line feed and the tab, and those that XML forbids.
inline bool is_unprintable(std::int32_t code) {
  return (is_control(code) && code != '\n' && code != '\t') || code == 0xFFFE || code == 0xFFFF;
}

/// Any bytes as the text of an element or a quoted attribute. An unprintable character reads
/// ⟨U+001B⟩, and broken UTF-8 becomes U+FFFD. Past `longest` bytes, the middle is left out.
inline std::string escape_markup(std::string_view bytes, std::size_t longest = 200) {
  if (bytes.size() > longest) {
    const auto boundary = [&](std::size_t at, int direction) {
      for (int i = 0; i < 3 && at > 0 && at < bytes.size() && (bytes[at] & 0xC0) == 0x80; ++i) {
        at += direction;
      }
      return at;
    };
    const std::size_t head = boundary(longest / 2, -1);
    const std::size_t tail = boundary(bytes.size() - longest / 2, 1);
    return concat(escape_markup(bytes.substr(0, head), longest), " \u27E8", tail - head,
                  " bytes left out\u27E9 ", escape_markup(bytes.substr(tail), longest));
  }
  std::string text;
  for (std::size_t at = 0; at < bytes.size();) {
    const auto [code, size] = character_at(bytes, at);
    if (code < 0) {
      text += "\uFFFD";
    } else if (code == '&' || code == '<' || code == '>' || code == '"' || code == '\'') {
      text += concat("&#", code, ';');
    } else if (is_unprintable(code)) {
      text += concat("\u27E8U+", hex(code, 4, kCapitalHexDigits), "\u27E9");
    } else {
      text += bytes.substr(at, size);
    }
    at += size;
  }
  return text;
}

/// As printf's %g, in every locale.
inline std::string rounded(double value, int digits) {
  char text[32];
  return {text,
          std::to_chars(text, text + sizeof(text), value + 0.0, std::chars_format::general, digits)
              .ptr};
}

}  // namespace cohort::detail
