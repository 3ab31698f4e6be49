#include "cohort/train/signal_watch.hpp"
#include "support/catch.hpp"

namespace cohort::test {

TEST_CASE("a warning comes after several bad steps in a row, once, with its remedy") {
  const StepSignal good{.replies = 8,
                        .truncated_fraction = 0.5,
                        .groups = 2,
                        .uniform_groups = 1,
                        .reward_mean = 0.5};
  const auto [bad, remedy] = GENERATE(table<StepSignal, std::string>({
      {StepSignal{.replies = 8, .groups = 2, .uniform_groups = 2, .reward_mean = 0}, "easier"},
      {StepSignal{.replies = 8, .groups = 2, .uniform_groups = 2, .reward_mean = 1}, "harder"},
      {StepSignal{.replies = 8, .truncated_fraction = 0.75}, "max_tokens"},
  }));
  SignalWatch watch;
  for (const StepSignal& step : {good, good, good, bad, bad, good, bad, bad}) {
    CHECK(watch.observe(step).empty());
  }
  const std::vector<std::string> warnings = watch.observe(bad);
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], contains(remedy));
  for (const StepSignal& step : {bad, good, bad, bad, bad}) {
    CHECK(watch.observe(step).empty());
  }
}

TEST_CASE("missing rewards are told at once, and are not taken for equal ones") {
  SignalWatch watch(1);
  CHECK(watch.observe({}).empty());
  CHECK(watch.observe({.replies = 8, .missing_rewards = 4}).empty());
  const std::vector<std::string> warnings = watch.observe({.replies = 8, .missing_rewards = 8});
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], contains("8 of 8 replies got no reward"));
}

}  // namespace cohort::test
