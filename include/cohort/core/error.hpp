// The errors that the library throws, and the way to throw them from your own checks.
#pragma once

#include <charconv>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include "cohort/core/printable.hpp"

namespace cohort {

/// The root of every error of the library. `what()` is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An error that the caller can mend by passing something else: an argument, an option or a file.
class InputError : public Error {
 public:
  using Error::Error;
};

namespace detail {

template <class Part>
void append_part(std::string& text, const Part& part) {
  if constexpr (std::is_same_v<Part, char>) {
    text += part;
  } else if constexpr (std::is_same_v<Part, bool>) {
    text += part ? "true" : "false";
  } else if constexpr (std::is_arithmetic_v<Part>) {
    char digits[32];
    text.append(digits, std::to_chars(digits, digits + sizeof(digits), part).ptr);
  } else {
    text += std::string_view(part);
  }
}

}  // namespace detail

/// Joins strings and numbers. A float is written so that it reads back to the same bits.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  (detail::append_part(text, parts), ...);
  return text;
}

/// Such as "a, b, c", to list what may be chosen.
template <class Names>
std::string join_names(const Names& names) {
  std::string list;
  for (const auto& name : names) {
    list += concat(list.empty() ? "" : ", ", name);
  }
  return list;
}

/// Throws the joined parts. Control characters, which quoted input may hold, become spaces.
template <class Kind = InputError, class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Kind(printable(concat(parts...)));
}

/// Throws an InputError unless `holds`. The message is only built when it is needed.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) {
    fail(parts...);
  }
}

namespace detail {

/// Returns `f()`, and puts the parts of `place` before the message of an InputError that it throws.
template <class F, class... Parts>
decltype(auto) with_place(const F& f, const Parts&... place) {
  try {
    return f();
  } catch (const InputError& error) {
    fail(place..., error.what());
  }
}

}  // namespace detail
}  // namespace cohort
