#include "cohort/train/signal_watch.hpp"
#include "support/catch.hpp"

namespace cohort::test {

TEST_CASE("a warning comes after several bad steps in a row, once, with its remedy") {
  const EpisodeStats good{
      .count = 8, .reward_mean = 0.5, .truncated_fraction = 0.5, .groups = 2, .uniform_groups = 1};
  const auto [bad, remedy] = GENERATE(table<EpisodeStats, std::string>({
      {EpisodeStats{.count = 8, .reward_mean = 0, .groups = 2, .uniform_groups = 2}, "easier"},
      {EpisodeStats{.count = 8, .reward_mean = 1, .groups = 2, .uniform_groups = 2}, "harder"},
      {EpisodeStats{.count = 8, .truncated_fraction = 0.75}, "max_tokens"},
  }));
  SignalWatch watch;
  for (const EpisodeStats& step : {good, good, good, bad, bad, good, bad, bad}) {
    CHECK(watch.observe(step).empty());
  }
  const std::vector<std::string> warnings = watch.observe(bad);
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], contains(remedy));
  for (const EpisodeStats& step : {bad, good, bad, bad, bad}) {
    CHECK(watch.observe(step).empty());
  }
}

TEST_CASE("missing rewards are told at once, and are not taken for equal ones") {
  SignalWatch watch(1);
  CHECK(watch.observe({}).empty());
  CHECK(watch.observe({.count = 8, .missing_rewards = 4}).empty());
  const std::vector<std::string> warnings = watch.observe({.count = 8, .missing_rewards = 8});
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], contains("8 of 8 replies got no reward"));
}

}  // namespace cohort::test
