// A template's variables. An assignment stays in its scope, and a look-up goes outwards.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "cohort/text/jinja/budget.hpp"

namespace cohort::detail::jinja {

class Scopes {
 public:
  /// Where a macro or a loop was written. It sees that scope's variables, and not its caller's.
  struct Place {
    std::size_t index = 0;
    std::size_t serial = 0;
  };

  /// A scope inside another, for as long as it lives.
  class Inner {
   public:
    Inner(Scopes& scopes, Place outer) : scopes_(scopes) {
      require(
          outer.index < scopes.stack_.size() && scopes.stack_[outer.index].serial == outer.serial,
          "a macro or a loop is used after the block that it was written in");
      scopes.stack_.push_back({scopes.variables_.size(), outer.index, ++scopes.opened_});
    }
    explicit Inner(Scopes& scopes) : Inner(scopes, scopes.here()) {}
    Inner(const Inner&) = delete;
    Inner& operator=(const Inner&) = delete;

    ~Inner() {
      scopes_.variables_.resize(scopes_.stack_.back().first);
      scopes_.stack_.pop_back();
    }

   private:
    Scopes& scopes_;
  };

  explicit Scopes(Budget& budget) : budget_(budget) {}

  Place here() const { return {stack_.size() - 1, stack_.back().serial}; }

  /// `name` must outlive the scope.
  void set(std::string_view name, Value value) {
    if (Value* old = find_in(stack_.size() - 1, name)) {
      *old = std::move(value);
    } else {
      variables_.emplace_back(name, std::move(value));
    }
  }

  const Value* find(std::string_view name) {
    for (std::size_t index = stack_.size() - 1;; index = stack_[index].outer) {
      if (const Value* found = find_in(index, name); found != nullptr || index == 0) {
        return found;
      }
    }
  }

 private:
  struct Scope {
    std::size_t first = 0;  // of its variables, which last up to the next scope's
    std::size_t outer = 0;
    std::size_t serial = 0;
  };

  Value* find_in(std::size_t index, std::string_view name) {
    const std::size_t end = index + 1 < stack_.size() ? stack_[index + 1].first : variables_.size();
    budget_.step((index + (end - stack_[index].first) * (1 + name.size() / 32)) / 16);
    for (std::size_t i = stack_[index].first; i < end; ++i) {
      if (variables_[i].first == name) {
        return &variables_[i].second;
      }
    }
    return nullptr;
  }

  Budget& budget_;
  std::vector<Scope> stack_ = std::vector<Scope>(1);
  std::vector<std::pair<std::string_view, Value>> variables_;
  std::size_t opened_ = 0;
};

}  // namespace cohort::detail::jinja
