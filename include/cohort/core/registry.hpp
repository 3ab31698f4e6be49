// A table from names to estimators, losses, operators or rewards, to which a user can add.
#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/core/spec.hpp"

namespace cohort {
namespace detail {

// A generic lambda is not tried on a Spec, since its body would not compile.
template <class F>
concept NotGeneric = std::is_pointer_v<F> || requires {
  &F::operator();
};

template <class F>
concept Factory = NotGeneric<F> && std::invocable<const F&, Spec&>;

}  // namespace detail

/// Makes a `Made`, such as an `AnyReward`, from `name` or `name:key=value,…`.
template <class Made>
class Registry {
 public:
  /// `what` says in an error what was being chosen, such as "reward".
  explicit Registry(std::string what) : what_(std::move(what)) {}

  /// `entry` is anything that a `Made` can hold. Its values are the defaults, and its keys are
  /// those that it lists, if any:
  ///
  ///     void fields(auto& visit) { visit("low", low); visit("high", high); }
  ///
  /// Or it is a factory: a function of a `Spec&` that returns such a thing. Errors show the whole
  /// `name`, which may go on as in "regex:PATTERN". A name that is already there is an error.
  ///
  /// A name such as "*.py" stands for files. It takes any text that no other name does, and that
  /// has this ending before its last colon or at its own end.
  template <class Entry>
  Registry& add(std::string name, Entry entry) {
    require(find_named(Spec(name)) == nullptr, "the ", what_, " '", Spec(name).name(),
            "' is added twice; give one of them another name");
    makers_.emplace_back(std::move(name), [entry = std::move(entry)](Spec& spec) {
      if constexpr (detail::Factory<Entry>) {
        return Made{entry(spec)};
      } else {
        return Made{spec.fill(entry)};
      }
    });
    return *this;
  }

  /// Adds all that `others` has.
  Registry& add(const Registry& others) {
    for (const auto& [name, maker] : others.makers_) {
      add(name, maker);
    }
    return *this;
  }

  /// In the order in which they were added.
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(makers_.size());
    for (const auto& entry : makers_) {
      all.push_back(Spec(entry.first).name());
    }
    return all;
  }

  /// Whether it knows the name with which `text` begins, or its kind of file.
  bool contains(std::string_view text) const { return find(Spec(text)) != nullptr; }

  /// An unknown name or key is an error that lists the known ones.
  Made make(std::string_view text) const {
    Spec spec(text);
    const Maker* const maker = find(spec);
    if (maker == nullptr) {
      std::vector<std::string_view> known;
      known.reserve(makers_.size());
      for (const auto& entry : makers_) {
        known.push_back(entry.first);
      }
      fail("unknown ", what_, " '", spec.name(), "'; choose from ", join_names(known));
    }
    Made made = (*maker)(spec);
    spec.finish();
    return made;
  }

 private:
  using Maker = std::function<Made(Spec&)>;

  const Maker* find(const Spec& spec) const {
    if (const Maker* const named = find_named(spec)) {
      return named;
    }
    const std::string& text = spec.text();
    for (const auto& [name, maker] : makers_) {
      const std::string ending = name.starts_with('*') ? Spec(name.substr(1)).name() : "";
      if (!ending.empty() &&
          (text.ends_with(ending) || text.substr(0, text.rfind(':')).ends_with(ending))) {
        return &maker;
      }
    }
    return nullptr;
  }

  const Maker* find_named(const Spec& spec) const {
    for (const auto& [name, maker] : makers_) {
      if (Spec(name).name() == spec.name()) {
        return &maker;
      }
    }
    return nullptr;
  }

  std::string what_;
  std::vector<std::pair<std::string, Maker>> makers_;
};

}  // namespace cohort
