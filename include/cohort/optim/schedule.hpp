// Factors on the learning rate, by step.
#pragma once

#include <cmath>
#include <numbers>
#include <string_view>

#include "cohort/core/registry.hpp"

namespace cohort {

/// Rises in a line over `warmup` steps, then falls from 1 to `floor`, which it reaches at step
/// `steps` and keeps. `steps` is its own, so that making a run longer changes no earlier step.
struct Schedule {
  enum class Shape { constant, linear, cosine };

  Shape shape = Shape::constant;
  Index steps = 0;
  Index warmup = 0;
  double floor = 0;

  void fields(auto& visit) {
    visit("warmup", warmup);
    if (shape != Shape::constant) {
      visit("steps", steps);
      visit("floor", floor);
    }
  }

  void check() const {
    detail::check_at_least("schedule: warmup", warmup, 0);
    require(shape == Shape::constant || steps > warmup, "schedule: steps is ", steps,
            "; give the step at which the fall ends, after the warmup of ", warmup);
    detail::check_range("schedule: floor", floor, 0, 1);
  }

  /// The factor for the update that follows `done` steps. The first is above 0.
  double operator()(Index done) const {
    check();
    if (done < warmup) {
      return static_cast<double>(done + 1) / static_cast<double>(warmup);
    }
    if (shape == Shape::constant) {
      return 1;
    }
    const double part =
        done < steps ? static_cast<double>(done - warmup) / static_cast<double>(steps - warmup) : 1;
    const double left =
        shape == Shape::linear ? 1 - part : (1 + std::cos(std::numbers::pi * part)) / 2;
    return floor + (1 - floor) * left;
  }
};

/// From the shape and its members, as in `cosine:steps=100,warmup=5,floor=0.1`.
inline Schedule schedule_by_name(std::string_view text) {
  using Shape = Schedule::Shape;
  return Registry<Schedule>("schedule")
      .add("constant", Schedule{Shape::constant})
      .add("linear", Schedule{Shape::linear})
      .add("cosine", Schedule{Shape::cosine})
      .make(text);
}

}  // namespace cohort
