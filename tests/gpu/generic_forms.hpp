// Which ops a backend has run in their generic form, and which ones it may.
#pragma once

#include <set>
#include <string>
#include <typeinfo>

namespace cohort::test {

/// The functors that have reached a backend's `for_each`.
class GenericForms {
 public:
  template <class F>
  void note() {
    if constexpr (requires { F::name; }) {
      names_.insert(F::name);
    } else {
      names_.insert(typeid(F).name());
    }
  }

  bool has(const std::string& name) const { return names_.contains(name); }

  /// Those that are neither allowed on every backend nor in `allowed`.
  std::set<std::string> without(std::set<std::string> allowed) const {
    // They work on one number of each row.
    allowed.insert({"PickLogits", "LogProbs", "JacobianTile", "CollectPredictions"});
    std::set<std::string> rest = names_;
    std::erase_if(rest, [&](const std::string& name) { return allowed.contains(name); });
    return rest;
  }

 private:
  std::set<std::string> names_;
};

}  // namespace cohort::test
