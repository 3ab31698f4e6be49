// Small jobs on ASCII text, which are the same in every locale.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>

#include "cohort/core/config.hpp"

namespace cohort::detail {

inline std::string lower_ascii(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return lower;
}

inline std::string_view trim_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

/// `text` with each `from`, which is not empty, as `to`.
inline std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

/// A count in decimal digits, or -1.
inline Index parse_count(std::string_view text) {
  Index count = -1;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, count).ptr == end && count >= 0 ? count : -1;
}

inline constexpr std::string_view kHexDigits = "0123456789abcdef";
inline constexpr std::string_view kCapitalHexDigits = "0123456789ABCDEF";

/// The last `count` hexadecimal digits of `value`.
inline std::string hex(std::uint64_t value, int count, std::string_view digits = kHexDigits) {
  std::string text;
  while (count-- > 0) {
    text += digits[(value >> (4 * count)) & 15];
  }
  return text;
}

}  // namespace cohort::detail
