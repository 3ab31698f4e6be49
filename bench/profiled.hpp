// The Cpu backend, with a clock around each op that can be turned on.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "cohort/backend/cpu.hpp"
#include "figures.hpp"

namespace cohort::bench {

class Profiled : public Cpu {
 public:
  Profiled(CpuOptions options, bool timing) : Cpu(options), timing_(timing) {}

  template <class F>
  void for_each(Index n, F f) {
    timed<F>([&] { Cpu::for_each(n, f); });
  }

  template <class Op>
  auto run(const Op& op) -> decltype(Cpu::run(op)) {
    timed<Op>([&] { Cpu::run(op); });
    return {};
  }

  /// The seconds in each op since the last call.
  std::map<std::string_view, double> take_times() { return std::exchange(times_, {}); }

 private:
  template <class Op, class F>
  void timed(const F& f) {
    const double seconds = timing_ ? seconds_of(f) : (f(), 0);
    if constexpr (requires { Op::name; }) {
      record(Op::name, seconds);
    } else {
      record("unnamed", seconds);
    }
  }

  void record(const char* name, double seconds) {
    if (timing_) {
      times_[name] += seconds;
    }
  }

  bool timing_;
  std::map<std::string_view, double> times_;
};

}  // namespace cohort::bench

template <>
inline constexpr bool cohort::batch_invariant<cohort::bench::Profiled> = true;
