// Operators change a list of experiences in place. A pipeline runs several in order.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/experience/experience.hpp"
#include "cohort/experience/group.hpp"

namespace cohort {

using Metrics = std::map<std::string, double, std::less<>>;

/// A function of the rows that returns nothing, or `Metrics`.
template <class O>
concept Operator = std::invocable < const O&,
        std::vector<Experience>
& > ;

class Pipeline {
 public:
  template <Operator O>
  Pipeline& add(std::string name, O stage) {
    stages_.emplace_back(std::move(name),
                         [stage = std::move(stage)](std::vector<Experience>& rows) {
                           if constexpr (std::is_void_v<decltype(stage(rows))>) {
                             stage(rows);
                             return Metrics();
                           } else {
                             return Metrics(stage(rows));
                           }
                         });
    return *this;
  }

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
  std::vector<std::pair<std::string, std::function<Metrics(std::vector<Experience>&)>>> stages_;
};

}  // namespace cohort
