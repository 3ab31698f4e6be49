#include "cohort/experience/filters.hpp"
#include "cohort/experience/pipeline.hpp"
#include "cohort/experience/placeholders.hpp"
#include "cohort/experience/shaping.hpp"
#include "cohort/experience/summary.hpp"
#include "support/experiences.hpp"

namespace cohort::test {
namespace {

/// One run, with a step for each reward.
Rows run_of(Index run, const std::vector<std::optional<double>>& rewards) {
  Rows rows = rewarded(rewards);
  for (Experience& row : rows) {
    row.id = {.run = run, .step = row.id.run};
  }
  return rows;
}

using Mask = std::vector<std::uint8_t>;

}  // namespace

TEST_CASE("pad_steps fills each run, with its mean reward and a status mask") {
  const Rows real =
      run_of(0, {1, std::nullopt, 0.5}) + run_of(1, {0, 0, 0, 1}) + run_of(2, {std::nullopt});
  Rows rows = real;
  PadSteps{.steps = 4}(rows);
  CHECK(status_mask(rows) == Mask{0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 1});
  CHECK(real_only(rows) == real);
  CHECK(rows[0] == Experience{.id = {.step = -1},
                              .tokens = {1, 3},
                              .reward = 0.75,
                              .action_mask = {0},
                              .logprobs = {0},
                              .placeholder = true});
  CHECK(rows[8].id.run == 2);
  CHECK_FALSE(rows[8].reward.has_value());

  Rows again = rows;
  PadSteps{.steps = 4}(again);
  CHECK(again == rows);
}

TEST_CASE("padded random runs have the stated step count") {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    Rows rows = random_rows(seed);
    PadSteps{.steps = 3}(rows);
    std::map<ExperienceId, int> steps;
    for (const Experience& row : rows) {
      ++steps[{.task = row.id.task, .run = row.id.run}];
    }
    CHECK(steps.size() == 10);
    CHECK(std::all_of(steps.begin(), steps.end(), [](const auto& run) { return run.second == 3; }));
  }
}

TEST_CASE("a run that is too long follows the chosen rule") {
  const Rows steps = run_of(0, {0, 0, 1});
  const auto padded = [&](TooLong rule) {
    Rows rows{steps[2], steps[0], steps[1]};
    PadSteps{.steps = 2, .too_long = rule}(rows);
    return rows;
  };
  CHECK(padded(PadSteps{}.too_long).size() == 3);
  CHECK(padded(TooLong::drop).empty());
  CHECK(padded(TooLong::keep_last) == Rows{steps[2], steps[1]});
  CHECK_THAT(error_of([&] { padded(TooLong::error); }), contains("row 0: its run has 3 steps"));
}

TEST_CASE("a placeholder has its model's fields and version") {
  Rows rows = rewarded({1, 0, 1});
  rows[2].policy_version = 5;
  rows[2].teacher_logprobs = {-1, -1};
  rows[2].fields["turn"] = std::vector<int>{1, 2};
  PadToMultiple{.multiple = 5}(rows);
  CHECK(status_mask(rows) == Mask{1, 1, 1, 0, 0});
  CHECK(rows[4].policy_version == 5);
  CHECK(rows[4].teacher_logprobs.size() == 1);
  CHECK(rows[4].fields.at("turn") == TokenField(std::vector<int>{0}));
  PadToMultiple{.multiple = 5}(rows);
  CHECK(rows.size() == 5);
}

TEST_CASE("placeholders leave with the last real row of their run") {
  Rows rows = run_of(0, {0, 1}) + run_of(1, {0});
  PadSteps{.steps = 3}(rows);
  RewardFilter{.threshold = 0.75}(rows);
  CHECK(status_mask(rows) == Mask{0, 1});
  CHECK(rows[0].id.run == 0);
}

TEST_CASE("filters give a missing reward no say") {
  const Rows all = rewarded({1, std::nullopt, 0}, 0) + rewarded({1, std::nullopt, 1}, 1) +
                   rewarded(std::vector<std::optional<double>>(7, 0.7), 2);
  Rows rows = all;
  VarianceFilter{}(rows);
  CHECK(rows == Rows(all.begin(), all.begin() + 3));
  rows = all;
  DapoFilter{}(rows);
  CHECK(rows == Rows(all.begin(), all.begin() + 3));
  rows = rewarded({1, std::nullopt, kNan});
  CHECK_THAT(error_of([&] { RewardFilter{}(rows); }), contains("row 2: reward"));
  InvalidRewardFilter{}(rows);
  CHECK(rows == rewarded({1}));
}

TEST_CASE("shaping changes token rewards as it does a scalar") {
  Rows rows = rewarded({1, std::nullopt, std::nullopt});
  rows[1].token_rewards = {0.25, 0.75};
  rows[1].action_mask = {1, 0};
  rows[0].info["x"] = rows[1].info["x"] = Index{2};
  CHECK(ShapeReward{.key = "x", .op = Shaping::multiply}(rows).at("skipped") == 1);
  OverlongPenalty{.max_length = 3, .buffer = 2}(rows);
  CHECK(rows[0].reward == 1.5);
  CHECK(rows[1].token_rewards == std::vector<float>{0, 1.5});
  CHECK_FALSE(total_reward(rows[2]).has_value());

  rows[0].info["x"] = std::string("2");
  CHECK_THAT(error_of([&] { ShapeReward{.key = "x"}(rows); }), contains("row 0: info's x"));
}

TEST_CASE("the overlong penalty stops at its factor, unless it has no floor") {
  for (const bool floor : {true, false}) {
    Rows rows = rewarded({0});
    OverlongPenalty{.max_length = 1, .buffer = 1, .factor = 0.5, .floor = floor}(rows);
    CHECK(rows[0].reward == (floor ? -0.5 : -1));
  }
}

TEST_CASE("a pipeline runs users' operators beside ours, and reports each") {
  Pipeline pipeline;
  pipeline.add("halve", [](Rows& rows) { adjust_reward(rows[0], 0.5, 0); })
      .add("filter", RewardFilter{.threshold = 0.75})
      .add("count", [](Rows& rows) {
        return Metrics{{"rows", rows.size()}};
      });
  Rows rows = rewarded({1, 1, 0});
  CHECK(pipeline(rows) == Metrics{{"count/rows", 1}, {"filter/dropped", 2}});
}

TEST_CASE("a summary counts placeholders, and is otherwise the same with them") {
  Rows rows = random_rows(6);
  for (Experience& row : rows) {
    row.advantages = row.values;
  }
  const ExperienceStats plain = summarize(rows);
  ExperienceStats padded = summarize(with_hostile_placeholders(rows, 6));
  CHECK(std::exchange(padded.placeholders, 0) > 0);
  CHECK(padded == plain);

  ExperienceStats halves = summarize(rewarded({1, std::nullopt}));
  halves += summarize(rewarded({2, 6}));
  CHECK(halves.rows == 4);
  CHECK(halves.reward == Moments{.count = 3, .mean = 3, .squares = 14});
  CHECK(halves.response_length.mean == 2);
}

}  // namespace cohort::test
