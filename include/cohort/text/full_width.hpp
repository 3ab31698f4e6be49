// The full-width characters that East Asian keyboards type, as their ASCII twins.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// Narrows the full-width forms of the ASCII characters from `first` to `last`: by default, all.
inline std::string narrowed(std::string_view text, char first = '!', char last = '~') {
  constexpr std::int32_t kDistance = 0xFF01 - '!';
  std::string narrow;
  narrow.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    const std::int32_t twin = character.code - kDistance;
    if (first <= twin && twin <= last) {
      narrow += static_cast<char>(twin);
    } else {
      narrow += text.substr(at, character.size);
    }
    at += character.size;
  }
  return narrow;
}

}  // namespace cohort::detail
