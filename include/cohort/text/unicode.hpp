// UTF-8 for the rest of the library: checking, repairing, trimming and normalising.
#pragma once

#include <utf8proc.h>
#include <list>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"

namespace cohort::detail {

/// One step through UTF-8. A broken sequence has a negative `code`, and its `size` covers the
/// bytes that could still have begun a character, which Unicode calls a maximal subpart.
struct Character {
  std::int32_t code = -1;
  std::size_t size = 1;
};

inline Character character_at(std::string_view text, std::size_t at) {
  const auto lead = static_cast<unsigned char>(text[at]);
  if (lead < 0x80) {
    return {lead, 1};
  }
  if (lead < 0xC2 || lead > 0xF4) {
    return {};
  }
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The range of the second byte rules out overlong forms, surrogates and codes past U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  std::int32_t code = lead & (0xFF >> (size + 1));
  for (std::size_t i = 1; i < size; ++i) {
    const int next = at + i < text.size() ? static_cast<unsigned char>(text[at + i]) : 0;
    if (next < low || next > high) {
      return {-1, i};
    }
    code = (code << 6) | (next & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return {code, size};
}

inline bool is_one_character(std::string_view text) {
  return !text.empty() && character_at(text, 0).size == text.size();
}

inline void append_character(std::string& text, std::int32_t code) {
  utf8proc_uint8_t bytes[4];
  text.append(bytes, bytes + utf8proc_encode_char(code, bytes));
}

/// Throws unless `text` is valid UTF-8. `what` names it in the message.
inline void require_utf8(std::string_view text, std::string_view what) {
  for (std::size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    require(character.code >= 0, what, " is not valid UTF-8 at byte ", at, "; convert it to UTF-8");
    at += character.size;
  }
}

/// Puts U+FFFD in the place of each broken sequence, as Python and Rust do.
inline std::string repair_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  for (std::size_t at = 0; at < bytes.size();) {
    const Character character = character_at(bytes, at);
    text += character.code < 0 ? "\uFFFD" : bytes.substr(at, character.size);
    at += character.size;
  }
  return text;
}

/// Unicode's White_Space property.
inline bool is_space(std::int32_t code) {
  if (code < 0xA0) {
    return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
  }
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

/// Removes the characters at the start of `text` whose code satisfies `drop`.
template <class Predicate>
std::string_view trim_left(std::string_view text, Predicate drop) {
  while (!text.empty() && drop(character_at(text, 0).code)) {
    text.remove_prefix(character_at(text, 0).size);
  }
  return text;
}

/// Removes the characters at the end of `text` whose code satisfies `drop`.
template <class Predicate>
std::string_view trim_right(std::string_view text, Predicate drop) {
  while (!text.empty()) {
    std::size_t last = text.size() - 1;
    while (last > 0 && (text[last] & 0xC0) == 0x80) {
      --last;
    }
    if (!drop(character_at(text, last).code)) {
      break;
    }
    text = text.substr(0, last);
  }
  return text;
}

template <class Predicate>
std::string_view trim(std::string_view text, Predicate drop) {
  return trim_right(trim_left(text, drop), drop);
}

/// NFC by default. The compatible forms are NFKC and NFKD.
struct NormalForm {
  bool composed = true;
  bool compatible = false;
};

/// The decomposition of valid UTF-8. The marks are ordered here because utf8proc's own sort is
/// quadratic in a run of them.
inline std::vector<utf8proc_int32_t> decompose(std::string_view text, NormalForm form) {
  constexpr int kLongestDecomposition = 18;
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (form.compatible ? UTF8PROC_COMPAT : 0));
  std::vector<utf8proc_int32_t> codes;
  for (std::size_t at = 0; at < text.size();) {
    const Character character = character_at(text, at);
    utf8proc_int32_t parts[kLongestDecomposition];
    const auto count =
        utf8proc_decompose_char(character.code, parts, kLongestDecomposition, options, nullptr);
    codes.insert(codes.end(), parts, parts + count);
    at += character.size;
  }
  const auto mark_class = [](auto code) { return utf8proc_get_property(code)->combining_class; };
  const auto is_mark = [&](auto code) { return mark_class(code) != 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    std::list<utf8proc_int32_t> marks(begin, end);
    marks.sort([&](auto a, auto b) { return mark_class(a) < mark_class(b); });
    std::ranges::copy(marks, begin);
  }
  return codes;
}

/// A normal form of valid UTF-8.
inline std::string to_normal_form(std::string_view text, NormalForm form = {}) {
  if (std::all_of(text.begin(), text.end(), [](char byte) { return (byte & 0x80) == 0; })) {
    return std::string(text);
  }
  // Nothing composes with this letter, but utf8proc 2.8 swallows it after a Hangul syllable.
  constexpr utf8proc_int32_t kJungseongOYae = 0x11A7;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  std::vector<utf8proc_int32_t> codes = decompose(text, form);
  std::string normal;
  for (auto begin = codes.begin(); begin != codes.end();) {
    const auto end = std::find(begin + 1, codes.end(), kJungseongOYae);
    const auto count =
        form.composed ? utf8proc_normalize_utf32(&*begin, end - begin, options) : end - begin;
    std::for_each(begin, begin + count, [&](auto code) { append_character(normal, code); });
    begin = end;
  }
  return normal;
}

}  // namespace cohort::detail
