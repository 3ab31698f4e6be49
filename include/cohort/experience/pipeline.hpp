// Operators change a list of experiences in place. A pipeline runs several in order.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/experience/experience.hpp"
#include "cohort/experience/group.hpp"
#include "cohort/experience/needs.hpp"

namespace cohort {

using Metrics = std::map<std::string, double, std::less<>>;

/// A function of the rows that returns nothing, or `Metrics`. It may have `Needs needs() const`.
template <class O>
concept Operator = requires(const O& stage, std::vector<Experience>& rows) {
  stage(rows);
};

/// Holds any Operator.
class AnyOperator {
 public:
  /// A lambda has no members, so it says what it needs in `more`.
  template <Operator O>
  AnyOperator(O stage, const Needs& more = {}) : needs_(needs_of(stage) | more) {
    run_ = [stage = std::move(stage)](std::vector<Experience>& rows) {
      if constexpr (std::is_void_v<decltype(stage(rows))>) {
        stage(rows);
        return Metrics();
      } else {
        return Metrics(stage(rows));
      }
    };
  }

  const Needs& needs() const { return needs_; }
  Metrics operator()(std::vector<Experience>& rows) const { return run_(rows); }

 private:
  Needs needs_;
  std::function<Metrics(std::vector<Experience>&)> run_;
};

class Pipeline {
 public:
  Pipeline& add(std::string name, AnyOperator stage) {
    needs_ = needs_ | stage.needs();
    stages_.emplace_back(std::move(name), std::move(stage));
    return *this;
  }

  /// All that its stages need.
  const Needs& needs() const { return needs_; }

  /// Returns each stage's metrics as `name/metric`, and as `name/dropped` the number of real rows
  /// that it removed, if any. Stages of one name add theirs up.
  Metrics operator()(std::vector<Experience>& rows) const {
    Metrics all;
    for (const auto& [name, stage] : stages_) {
      const Index before = std::ssize(detail::real_rows(rows));
      Metrics own = stage(rows);
      if (const Index dropped = before - std::ssize(detail::real_rows(rows)); dropped > 0) {
        own["dropped"] = static_cast<double>(dropped);
      }
      for (const auto& [key, value] : own) {
        all[concat(name, "/", key)] += value;
      }
    }
    return all;
  }

 private:
  std::vector<std::pair<std::string, AnyOperator>> stages_;
  Needs needs_;
};

}  // namespace cohort
