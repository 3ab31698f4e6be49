// How filters, tests, methods and global functions are listed, and given their arguments.
#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/jinja/compare.hpp"

namespace cohort::detail::jinja {

struct Call {
  Budget& budget;
  Value self{};  ///< What is filtered or tested, or has the method.
  std::vector<Value> given{};
  Contents named{};
  std::string_view parameters{};

  /// The names in `parameters` have a space between each two.
  std::string_view parameter(std::size_t place) const {
    std::string_view rest = parameters;
    while (place-- > 0 && !rest.empty()) {
      rest.remove_prefix(std::min(rest.find(' '), rest.size() - 1) + 1);
    }
    return rest.substr(0, rest.find(' '));
  }

  const Value* find(std::string_view name) const {
    for (std::size_t i = 0; i < named.items.size(); ++i) {
      if (named.items[i].bytes() == name) {
        return &named.values[i];
      }
    }
    return nullptr;
  }

  /// An argument, whether it was given by its place or by its name.
  Value at(std::size_t place, const Value& fallback) const {
    const Value* found = place < given.size() ? &given[place] : find(parameter(place));
    return found != nullptr ? *found : fallback;
  }

  Value at(std::size_t place) const {
    require(place < given.size() || find(parameter(place)) != nullptr, "the argument '",
            parameter(place), "' is missing");
    return at(place, none());
  }

  bool flag(std::size_t place) const { return is_true(at(place, none())); }
};

struct Builtin {
  std::string_view name;
  std::string_view parameters;  ///< "*" takes any.
  Value (*function)(Call&);

  Value operator()(Call& call) const {
    call.parameters = parameters;
    if (parameters != "*") {
      std::size_t known = 0;
      for (std::size_t i = call.given.size(); !call.parameter(i).empty(); ++i) {
        known += call.find(call.parameter(i)) != nullptr ? 1 : 0;
      }
      require(known == call.named.items.size() &&
                  (call.given.empty() || !call.parameter(call.given.size() - 1).empty()),
              name, " has an argument that it does not take; it takes (", parameters, ")");
    }
    return function(call);
  }
};

inline const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) {
      return &builtin;
    }
  }
  return nullptr;
}

/// `kind` is such as "filter".
inline Value call_builtin(std::span<const Builtin> table, std::string_view kind,
                          std::string_view name, Call& call) {
  const Builtin* builtin = find_builtin(table, name);
  require(builtin != nullptr, "the ", kind, " '", name.substr(0, 60), "' is not supported");
  return (*builtin)(call);
}

}  // namespace cohort::detail::jinja
