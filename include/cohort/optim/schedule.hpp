// Factors on the learning rate, by step.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <string_view>

#include "cohort/core/spec.hpp"

namespace cohort {

/// Rises in a line over `warmup` steps, then falls from 1 to `floor`, which it reaches at step
/// `steps` and keeps.
struct Schedule {
  enum class Shape { constant, linear, cosine };

  Shape shape = Shape::constant;
  Index steps = 0;
  Index warmup = 0;
  double floor = 0;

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

/// From the shape and its members, as in `cosine:steps=100,warmup=5,floor=0.1`. `steps` defaults to
/// the length of the run, if that is given. A `warmup` below 1 is a share of it, rounded up.
inline Schedule schedule_by_name(std::string_view text, std::optional<Index> run_steps = {}) {
  using Shape = Schedule::Shape;
  Spec spec(text);
  Schedule schedule{choose<Shape>(
      "schedule", spec.name(),
      {{"constant", Shape::constant}, {"linear", Shape::linear}, {"cosine", Shape::cosine}})};
  double warmup = 0;
  std::optional<Index> steps;
  spec("warmup", warmup);
  if (schedule.shape != Shape::constant) {
    spec("steps", steps);
    spec("floor", schedule.floor);
  }
  spec.finish();
  const bool is_share = warmup > 0 && warmup < 1;
  require(is_share || (warmup >= 0 && warmup < 1e15 && warmup == std::floor(warmup)),
          "schedule: warmup is ", warmup, "; give a number of steps, or a share below 1");
  require(!is_share || steps || run_steps, "schedule: warmup is a share, but of no length");
  schedule.steps = steps.value_or(run_steps.value_or(0));
  schedule.warmup = static_cast<Index>(
      is_share ? std::ceil(warmup * static_cast<double>(schedule.steps) - 1e-9) : warmup);
  if (!steps && run_steps) {  // a run may end before it has warmed up
    schedule.steps = std::max(schedule.steps, schedule.warmup + 1);
  }
  schedule.check();
  return schedule;
}

}  // namespace cohort
