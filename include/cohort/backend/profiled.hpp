// Any backend, with a record of where its time goes and of which ops ran in their generic form.
#pragma once

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/backend.hpp"

namespace cohort {

struct OpProfile {
  std::string_view name{};
  bool generic = false;  ///< it ran on `for_each`, and not through an override
  Index calls = 0;
  Index tasks = 0;  ///< that the calls were cut into, on a backend that counts them as `Cpu` does
  double seconds = 0;
};

/// An op whose generic form only runs other ops is listed as those.
struct Profile {
  std::vector<OpProfile> ops{};  ///< the slowest first

  /// A table with a line for each op.
  std::string summary() const {
    double total = 0;
    for (const OpProfile& op : ops) {
      total += op.seconds;
    }
    std::ostringstream out;
    out << std::left << std::setw(22) << "op"
        << "form     share   seconds     calls\n"
        << std::fixed;
    for (const OpProfile& op : ops) {
      out << std::left << std::setw(22) << op.name << (op.generic ? "generic" : "own    ")
          << std::right << std::setprecision(1) << std::setw(6) << 100 * op.seconds / total << '%'
          << std::setprecision(3) << std::setw(10) << op.seconds << std::setw(10) << op.calls
          << '\n';
    }
    return out.str();
  }
};

/// Use it in the place of `B`, from one thread at a time. Copies share their record. It takes the
/// time of a call, so a backend that queues its work shows what ran, but not how long that took.
template <Backend B>
class Profiled : public B {
 public:
  using observes_ops = void;

  explicit Profiled(B backend = B()) : B(std::move(backend)) {}

  template <class F>
  void for_each(Index n, F f) {
    record<F>(true, [&] { B::for_each(n, f); });
  }

  /// For `run`, which passes each call of an override.
  template <class Op, class F>
  void observe(const Op&, const F& call) {
    record<Op>(false, call);
  }

  /// What has run since the last call.
  Profile take_profile() {
    Profile profile;
    for (const auto& [key, op] : std::exchange(*ops_, {})) {
      profile.ops.push_back(op);
    }
    std::ranges::sort(profile.ops, std::greater(), &OpProfile::seconds);
    return profile;
  }

 private:
  using Ops = std::map<std::pair<std::string_view, bool>, OpProfile>;

  Index tasks_so_far() const {
    if constexpr (requires(const B& backend) { backend.tasks(); }) {
      return B::tasks();
    } else {
      return 0;
    }
  }

  template <class Op, class F>
  void record(bool generic, const F& call) {
    std::string_view name = "unnamed";
    if constexpr (requires { Op::name; }) {
      name = Op::name;
    }
    const Index tasks = tasks_so_far();
    const auto start = std::chrono::steady_clock::now();
    call();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    OpProfile& op = (*ops_)[{name, generic}];
    op = {name, generic, op.calls + 1, op.tasks + tasks_so_far() - tasks,
          op.seconds + taken.count()};
  }

  std::shared_ptr<Ops> ops_ = std::make_shared<Ops>();
};

template <class B>
inline constexpr bool batch_invariant<Profiled<B>> = batch_invariant<B>;

}  // namespace cohort
