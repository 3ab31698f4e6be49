// Keeps users' text from giving orders to a terminal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "cohort/core/ascii.hpp"

namespace cohort {
namespace detail {

/// C0 and C1 controls, line and paragraph separators, and what changes the direction of text.
inline bool is_control(std::uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || code == 0x61C || code == 0x200E ||
         code == 0x200F || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

/// UTF-8 text with `write(code)` in the place of each control character.
template <class Write>
std::string replace_controls(std::string_view text, const Write& write) {
  std::string result;
  for (std::size_t at = 0; at < text.size();) {
    const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[at + i]); };
    const std::size_t wanted = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : byte(0) >= 0xC0 ? 2 : 1;
    std::uint32_t code = wanted == 1 ? byte(0) : byte(0) & (0x7FU >> wanted);
    std::size_t size = 1;
    for (; size < wanted && at + size < text.size() && (byte(size) & 0xC0) == 0x80; ++size) {
      code = code << 6 | (byte(size) & 0x3FU);
    }
    if (size == wanted && is_control(code)) {
      result += write(code);
    } else {
      result += text.substr(at, size);
    }
    at += size;
  }
  return result;
}

}  // namespace detail

/// One line, with a space for each character that a terminal would obey.
inline std::string printable(std::string_view text) {
  return detail::replace_controls(text, [](std::uint32_t) { return ' '; });
}

/// One line of JSON with those characters as escapes, so that it reads back to the same value.
inline std::string printable_json(std::string_view json) {
  return detail::replace_controls(
      json, [](std::uint32_t code) { return detail::hex(code, 4).insert(0, "\\u"); });
}

}  // namespace cohort
