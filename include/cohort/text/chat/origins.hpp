// Finds, in what a template has written, the places of the messages that it was given.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "cohort/text/jinja/text.hpp"

namespace cohort::detail {

using jinja::kNowhere;

enum class MessagePart : std::uint8_t { content, thinking, call_names, call_arguments };

inline constexpr jinja::Origin kFromSettings = 1;
inline constexpr jinja::Origin kFromTools = 2;

inline jinja::Origin message_origin(std::size_t message, MessagePart part = MessagePart::content) {
  return static_cast<jinja::Origin>(4 * (message + 1) + static_cast<std::size_t>(part));
}

inline bool is_content(jinja::Origin origin) {
  return origin >= message_origin(0) && origin % 4 == 0;
}

/// Just after the last byte of this origin, or kNowhere.
inline std::size_t end_of(const jinja::Text& text, jinja::Origin origin) {
  const auto last = std::find_if(text.runs().rbegin(), text.runs().rend(),
                                 [&](const jinja::Text::Run& run) { return run.origin == origin; });
  return last == text.runs().rend() ? kNowhere : last->end;
}

inline bool shows(const jinja::Text& text, jinja::Origin origin) {
  return end_of(text, origin) != kNowhere;
}

/// What the template wrote after the last byte of this origin, up to its next input.
inline std::string_view own_after(const jinja::Text& text, jinja::Origin origin) {
  const std::size_t begin = end_of(text, origin);
  for (const jinja::Text::Run& run : text.runs()) {
    if (run.begin == begin && run.origin == jinja::kOwn) {
      return text.bytes(run);
    }
  }
  return {};
}

/// Where the template itself next wrote `bytes`, or kNowhere.
inline std::size_t find_own(const jinja::Text& text, std::string_view bytes, std::size_t from) {
  for (const jinja::Text::Run& run : text.runs()) {
    if (run.origin == jinja::kOwn && run.end > from) {
      const std::size_t at =
          text.bytes().substr(0, run.end).find(bytes, std::max<std::size_t>(run.begin, from));
      if (at != kNowhere) {
        return at;
      }
    }
  }
  return kNowhere;
}

/// The characters that are not white space, which a template may trim.
inline std::size_t count_ink(std::string_view bytes) {
  std::size_t count = 0;
  for (std::size_t at = 0; at < bytes.size();) {
    const Character character = character_at(bytes, at);
    count += jinja::is_white(character.code) ? 0 : 1;
    at += character.size;
  }
  return count;
}

/// Whether `text` has all of `given`, which had this origin.
inline bool has_all(const jinja::Text& text, jinja::Origin origin, std::string_view given) {
  std::size_t count = 0;
  for (const jinja::Text::Run& run : text.runs()) {
    count += run.origin == origin ? count_ink(text.bytes(run)) : 0;
  }
  return count >= count_ink(given);
}

inline bool is_all_white(std::string_view bytes) {
  return trim_left(bytes, jinja::is_white).empty();
}

/// Whether it ends with `tag`, but for white space.
inline bool ends_with_tag(std::string_view bytes, std::string_view tag) {
  return trim_right(bytes, is_space).ends_with(tag);
}

inline std::size_t common_length(std::string_view a, std::string_view b) {
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

}  // namespace cohort::detail
