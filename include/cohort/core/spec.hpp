// Reads `name` or `name:key=value,…`, by which a file or a flag chooses an algorithm.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"

namespace cohort::detail {

template <class Value>
using Choices = std::vector<std::pair<std::string_view, Value>>;

template <class Value>
std::vector<std::string_view> names_of(const Choices<Value>& choices) {
  std::vector<std::string_view> names;
  for (const auto& choice : choices) {
    names.push_back(choice.first);
  }
  return names;
}

/// The value of that name. `what` says in an error what was being chosen.
template <class Value>
Value choose(std::string_view what, std::string_view name, const Choices<Value>& choices) {
  for (const auto& [known, value] : choices) {
    if (known == name) {
      return value;
    }
  }
  fail("unknown ", what, " '", name, "'; choose from ", join_names(names_of(choices)));
}

class Spec {
 public:
  explicit Spec(std::string_view text) {
    const std::size_t colon = std::min(text.find(':'), text.size());
    name_ = strip(text.substr(0, colon));
    for (std::size_t first = colon + 1; first < text.size();) {
      const std::string_view item = text.substr(first, text.find(',', first) - first);
      const std::size_t equals = item.find('=');
      require(equals != std::string_view::npos, name_, ": '", item, "' is not key=value");
      const std::string key = strip(item.substr(0, equals));
      require(unread_.emplace(key, strip(item.substr(equals + 1))).second, name_, ": ", key,
              " is given twice");
      first += item.size() + 1;
    }
  }

  const std::string& name() const { return name_; }

  /// Sets `target`, a number, a bool or a string, if the key was given.
  template <class T>
  Spec& read(std::string_view key, T& target) {
    if constexpr (std::is_same_v<T, bool>) {
      return read<bool>(key, target, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
    } else {
      if (const std::optional<std::string> text = take(key)) {
        target = parse<T>(key, *text);
      }
      return *this;
    }
  }

  template <class T>
  Spec& read(std::string_view key, T& target, const Choices<T>& choices) {
    if (const std::optional<std::string> text = take(key)) {
      target = choose(concat(name_, " ", key), *text, choices);
    }
    return *this;
  }

  /// Reads each `prefix`NAME=number.
  Spec& read_each(std::string_view prefix, std::map<std::string, double>& target) {
    known_.push_back(concat(prefix, "NAME"));
    std::erase_if(unread_, [&](const auto& item) {
      if (item.first.starts_with(prefix)) {
        target[item.first.substr(prefix.size())] = parse<double>(item.first, item.second);
      }
      return item.first.starts_with(prefix);
    });
    return *this;
  }

  /// Refuses any key that was not read, and checks the options that `made` now holds.
  template <class T>
  T finish(const T& made) const {
    if (!unread_.empty()) {
      fail(name_, ": unknown key '", unread_.begin()->first, "'; ",
           known_.empty() ? "it takes none" : "its keys are " + join_names(known_));
    }
    if constexpr (requires { made.check(); }) {
      made.check();
    }
    return made;
  }

 private:
  static std::string strip(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return std::string(text.substr(0, text.find_last_not_of(' ') + 1));
  }

  std::optional<std::string> take(std::string_view key) {
    known_.emplace_back(key);
    auto node = unread_.extract(std::string(key));
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

  template <class T>
  T parse(std::string_view key, const std::string& text) const {
    if constexpr (std::is_same_v<T, std::string>) {
      return text;
    } else {
      T value{};
      const char* const end = text.data() + text.size();
      const auto [stop, error] = std::from_chars(text.data(), end, value);
      require(error == std::errc() && stop == end && !std::isnan(value), name_, ": ", key, " is '",
              text, "'; it must be a ", std::is_integral_v<T> ? "whole number" : "number");
      return value;
    }
  }

  std::string name_;
  std::map<std::string, std::string> unread_;
  std::vector<std::string> known_;
};

/// Makes something from the rest of a spec.
template <class Made>
using Maker = Made (*)(Spec&);

}  // namespace cohort::detail
