// The errors that the library throws, and the way to throw them from your own checks.
#pragma once

#include <charconv>
#include <cmath>
#include <initializer_list>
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

/// Points to a string or a number. Every message is then joined by one function, which keeps the
/// thousands of checks cheap to compile.
class MessagePiece {
 public:
  MessagePiece(const char* text) : value_(text), append_(append_text) {}

  template <class T>
  MessagePiece(const T& value) : value_(&value), append_(append<T>) {}

  static std::string join(std::initializer_list<MessagePiece> parts) {
    std::string text;
    for (const MessagePiece& part : parts) {
      part.append_(text, part.value_);
    }
    return text;
  }

 private:
  static void append_text(std::string& text, const void* value) {
    text += static_cast<const char*>(value);
  }

  template <class T>
  static void append(std::string& text, const void* value) {
    const T& part = *static_cast<const T*>(value);
    if constexpr (std::is_same_v<T, char>) {
      text += part;
    } else if constexpr (std::is_same_v<T, bool>) {
      text += part ? "true" : "false";
    } else if constexpr (std::is_arithmetic_v<T>) {
      char digits[32];
      text.append(digits, std::to_chars(digits, digits + sizeof(digits), part).ptr);
    } else {
      text += std::string_view(part);
    }
  }

  const void* value_;
  void (*append_)(std::string&, const void*);
};

template <class Kind>
[[noreturn]] void throw_parts(std::initializer_list<MessagePiece> parts) {
  throw Kind(printable(MessagePiece::join(parts)));
}

}  // namespace detail

/// Joins strings and numbers. A float is written so that it reads back to the same bits.
template <class... Parts>
std::string concat(const Parts&... parts) {
  return detail::MessagePiece::join({parts...});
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
  detail::throw_parts<Kind>({parts...});
}

/// Throws an InputError unless `holds`. The message is only built when it is needed.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (!holds) {
    detail::throw_parts<InputError>({parts...});
  }
}

namespace detail {

// The usual checks of an option. `what` opens the message, as in "ppo: low". NaN fails them all.

template <class T>
void check_at_least(std::string_view what, T value, std::type_identity_t<T> least) {
  require(value >= least, what, " is ", value, "; it must be at least ", least);
}

template <class T>
void check_range(std::string_view what, T value, std::type_identity_t<T> least,
                 std::type_identity_t<T> most) {
  require(value >= least && value <= most, what, " is ", value, "; it must be ", least, " to ",
          most);
}

inline void check_finite(std::string_view what, double value) {
  require(std::isfinite(value), what, " is ", value, "; it must be finite");
}

inline void check_positive(std::string_view what, double value) {
  require(std::isfinite(value) && value > 0, what, " is ", value,
          "; it must be positive and finite");
}

inline void check_not_negative(std::string_view what, double value) {
  check_at_least(what, value, 0);
  check_finite(what, value);
}

/// Calls a member `check()`, if there is one.
template <class Options>
void check_options(Options& options) {
  if constexpr (requires { options.check(); }) {
    options.check();
  }
}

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
