// Reads `name` or `name:key=value,…`, by which a file or a flag chooses an algorithm.
#pragma once

#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/core/ascii.hpp"
#include "cohort/core/error.hpp"

namespace cohort {

/// Values by name. An enum `E` can be an option if `Choices<E> choices_of(E)` stands beside it.
template <class Value>
using Choices = std::vector<std::pair<std::string_view, Value>>;

/// The value of that name. `what` says in an error what was being chosen.
template <class Value>
Value choose(std::string_view what, std::string_view name, const Choices<Value>& choices) {
  std::vector<std::string_view> names;
  for (const auto& [known, value] : choices) {
    if (known == name) {
      return value;
    }
    names.push_back(known);
  }
  fail("unknown ", what, " '", name, "'; choose from ", join_names(names));
}

/// It is a visitor of `fields`: `spec("key", target)` sets the target if the key was given.
class Spec {
 public:
  explicit Spec(std::string_view text)
      : text_(text), name_(detail::trim_blanks(text.substr(0, text.find(':')))) {}

  const std::string& text() const { return text_; }
  const std::string& name() const { return name_; }

  /// All that follows the colon, such as a pattern or a command. It is then not read as keys.
  std::string take_rest() {
    taken_ = true;
    const std::size_t colon = text_.find(':');
    return colon == std::string::npos ? "" : text_.substr(colon + 1);
  }

  /// Reads a number, a bool, a string, an enum, an optional of these, or a list of words as `a+b`.
  template <class T>
  void operator()(std::string_view key, T& target) {
    known_.emplace_back(key);
    if (const auto given = unread().extract(std::string(key))) {
      parse(key, given.mapped(), target);
    }
  }

  /// Reads each `key.NAME=value`.
  template <class T>
  void operator()(std::string_view key, std::map<std::string, T>& target) {
    const std::string prefix = concat(key, '.');
    known_.push_back(prefix + "NAME");
    std::erase_if(unread(), [&](const auto& item) {
      if (item.first.starts_with(prefix)) {
        parse(item.first, item.second, target[item.first.substr(prefix.size())]);
      }
      return item.first.starts_with(prefix);
    });
  }

  /// Reads the `fields` of `options`, if it has any, then calls `finish` and its `check`.
  template <class Options>
  Options fill(Options options) {
    if constexpr (requires { options.fields(*this); }) {
      options.fields(*this);
    }
    finish();
    detail::check_options(options);
    return options;
  }

  /// Refuses any key that was not read.
  void finish() {
    if (!unread().empty()) {
      fail(name_, ": unknown key '", unread_.begin()->first, "'; ",
           known_.empty() ? "it takes none" : concat("its keys are ", join_names(known_)));
    }
  }

 private:
  std::map<std::string, std::string>& unread() {
    const std::string rest = taken_ ? "" : take_rest();
    for (std::size_t first = 0; first < rest.size();) {
      const std::string item = rest.substr(first, rest.find(',', first) - first);
      const std::size_t equals = item.find('=');
      require(equals != std::string::npos, name_, ": '", item, "' is not key=value");
      const std::string key(detail::trim_blanks(item.substr(0, equals)));
      require(unread_.emplace(key, detail::trim_blanks(item.substr(equals + 1))).second, name_,
              ": ", key, " is given twice");
      first += item.size() + 1;
    }
    return unread_;
  }

  template <class T>
  void parse(std::string_view key, const std::string& text, T& target) const {
    if constexpr (std::is_same_v<T, std::string>) {
      target = text;
    } else if constexpr (std::is_same_v<T, bool>) {
      target = choose<bool>(concat(name_, ' ', key), text,
                            {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
    } else if constexpr (std::is_enum_v<T>) {
      target = choose(concat(name_, ' ', key), text, choices_of(target));
    } else {
      const char* const end = text.data() + text.size();
      const auto [stop, error] = std::from_chars(text.data(), end, target);
      require(error == std::errc() && stop == end && !std::isnan(target), name_, ": ", key, " is '",
              text, "'; it must be a ", std::is_integral_v<T> ? "whole number" : "number");
    }
  }

  template <class T>
  void parse(std::string_view key, const std::string& text, std::optional<T>& target) const {
    parse(key, text, target.emplace());
  }

  static void parse(std::string_view, const std::string& text, std::vector<std::string>& words) {
    words.clear();
    for (std::size_t at = 0; (at = text.find_first_not_of("+ ", at)) != std::string::npos;) {
      at += words.emplace_back(text.substr(at, text.find_first_of("+ ", at) - at)).size();
    }
  }

  std::string text_;
  std::string name_;
  bool taken_ = false;  // what follows the colon
  std::map<std::string, std::string> unread_;
  std::vector<std::string> known_;
};

}  // namespace cohort
