#include "cohort/advantage/by_name.hpp"
#include "cohort/advantage/pipeline.hpp"
#include "cohort/loss/loss.hpp"
#include "support/algorithms.hpp"

namespace cohort::test {
namespace {

const std::vector<std::string> kComparing{"grpo",
                                          "grpo:scale=batch",
                                          "grpo:scale=none",
                                          "grpo:epsilon=0",
                                          "step_wise_grpo",
                                          "gigpo:scale=group",
                                          "rloo",
                                          "opo",
                                          "opmd",
                                          "opmd:baseline=log_mean_exp",
                                          "pass_at_k:epsilon=0",
                                          "reinforce_plus_plus_baseline"};

AdvantageStats estimate(std::string_view name, Rows& rows) {
  Serial backend;
  return advantages(backend, estimator_by_name(name), rows);
}

/// A user's own estimator.
struct AboveWorst {
  void operator()(const Group& group, View<double> out) const {
    for (Index i = 0; i < out.size(); ++i) {
      out[i] = group.rewards[i] - *std::min_element(group.rewards.begin(), group.rewards.end());
    }
  }
};

}  // namespace

TEST_CASE("equal rewards give exactly 0") {
  for (const std::string& name : kComparing) {
    for (const double reward : {0.2, 0.7, 1000.1, -1e-7}) {
      for (const std::size_t size : {3, 7, 8}) {
        INFO(name << " on " << size << " rewards of " << reward);
        Rows rows = rewarded(std::vector<std::optional<double>>(size, reward));
        CHECK(estimate(name, rows).uniform_groups == 1);
        CHECK(first_advantages(rows) == std::vector<double>(size, 0));
      }
    }
  }
}

TEST_CASE("a group of one gets 0 and is counted, unless it is kept") {
  for (const std::string& name : kComparing) {
    INFO(name);
    Rows rows = rewarded({0.7});
    CHECK(estimate(name, rows) == AdvantageStats{.rows = 1, .groups = 1, .lone_groups = 1});
    CHECK(rows[0].advantages == std::vector<float>{0, 0});
  }
  Rows rows = rewarded({0.7});
  estimate("rloo:keep_lone=true", rows);
  CHECK(rows[0].advantages[0] == 0.7F);
}

TEST_CASE("a row without a reward leaves the statistics and the loss, and is counted") {
  for (const std::string_view name : estimators().names()) {
    if (name == "on_policy_distill" || name == "gdpo") {
      continue;  // they read no `reward`
    }
    INFO(name);
    Rows rows = rewarded({1, std::nullopt, 0});
    for (Experience& row : rows) {
      row.values = {0.5, 0.25};
      row.info["greedy_reward"] = 0.25;
    }
    Rows without{rows[0], rows[2]};
    estimate(name, without);
    const AdvantageStats stats = estimate(name, rows);
    CHECK(stats.missing_rewards == 1);
    CHECK(stats.rows == 2);
    CHECK(Rows{rows[0], rows[2]} == without);
    CHECK(rows[1].advantages == std::vector<float>{0, 0});
    CHECK(count_denominators(rows) == Denominators{.tokens = 4, .rows = 2});
  }
}

TEST_CASE("a real row with an empty mask still counts in its group") {
  Rows rows = rewarded({1, 0});
  rows[1].action_mask = {0, 0};
  estimate("grpo:scale=none", rows);
  CHECK(first_advantages(rows) == std::vector<double>{0.5, 0});
}

TEST_CASE("groups are by batch and task, whatever the order of the rows") {
  Rows rows = rewarded({1, 0}) + rewarded({5, 9});
  rows[2].id.batch = rows[3].id.batch = "next";
  estimate("grpo:scale=none", rows);
  CHECK(first_advantages(rows) == std::vector<double>{0.5, -0.5, -2, 2});

  for (const std::string_view name : estimators().names()) {
    INFO(name);
    Rows shuffled = random_rows(3);
    Rows sorted = shuffled;
    const auto by_id = [](const Experience& a, const Experience& b) { return a.id < b.id; };
    std::sort(sorted.begin(), sorted.end(), by_id);
    estimate(runnable(name), sorted);
    estimate(runnable(name), shuffled);
    std::sort(shuffled.begin(), shuffled.end(), by_id);
    CHECK(worst_gap(gather<float>(shuffled, &Experience::advantages).values(),
                    gather<float>(sorted, &Experience::advantages).values()) < 1e-6);
  }
}

TEST_CASE("a run's last step is its highest, and not the last in the list") {
  Rows rows = rewarded({1, 0, 0, 0});
  rows[0].id = {.run = 0, .step = 2};
  rows[1].id = {.run = 0, .step = 0};
  rows[2].id = {.run = 0, .step = 1};
  rows[3].id = {.run = 1, .step = 0};
  estimate("step_wise_grpo:scale=none", rows);
  CHECK(first_advantages(rows) == std::vector<double>{0.5, 0.5, 0.5, -0.5});

  rows[1].id.step = 2;
  CHECK_THAT(error_of([&] { estimate("step_wise_grpo", rows); }), contains("row 1: step 2"));
}

TEST_CASE("GiGPO compares equal states within a task, unless tasks are pooled") {
  Rows rows = rewarded({1}, 0) + rewarded({0}, 1);
  rows[0].info["env_state_hash"] = rows[1].info["env_state_hash"] = std::string("start");
  estimate("gigpo", rows);
  CHECK(first_advantages(rows) == std::vector<double>{0, 0});
  estimate("gigpo:pool_tasks=true", rows);
  CHECK(first_advantages(rows) == std::vector<double>{0.5, -0.5});
}

TEST_CASE("GDPO passes over a reward that a row lacks, and refuses one that all lack") {
  Rows rows = rewarded({0, 0, 0});
  rows[0].metrics = {{"a", 1}, {"b", 3}};
  rows[1].metrics = {{"a", 0}};
  const AdvantageStats stats = estimate("gdpo:weight.a=1,weight.b=1", rows);
  CHECK(stats.missing_rewards == 1);
  CHECK(worst_gap(first_advantages(rows), {std::sqrt(0.5), -std::sqrt(0.5), 0}) < 1e-5);
  CHECK_THAT(error_of([&] { estimate("gdpo:weight.c=1", rows); }), contains("the number c"));
}

COHORT_TEST_ON_EACH_BACKEND("group advantages work on views") {
  TestType backend;
  const auto rewards = upload(backend, std::vector<float>{1, 4, kNan, 0, kNan, 2, 7});
  const auto ids = upload(backend, std::vector<std::uint64_t>{~0ULL, 3, 3, ~0ULL, 3, 3, 9});
  const auto placeholders = upload(backend, std::vector<std::uint8_t>{0, 0, 1, 0, 0, 0, 0});
  const auto missing = upload(backend, std::vector<std::uint8_t>{0, 0, 0, 0, 1, 0, 0});
  const auto lengths = upload(backend, std::vector<Index>{3, 1, 9, 1, 9, 1, 1});
  const RowFacts facts{view(placeholders), view(missing), view(lengths)};
  Buffer<double> out(backend, 7);
  const auto run = [&](const auto& estimator, const RowFacts& known) {
    return advantages(backend, estimator, view(rewards), view(ids), view(out), known);
  };

  CHECK(run(Grpo{.scale = Scale::none}, facts) ==
        AdvantageStats{.rows = 5, .missing_rewards = 1, .groups = 3, .lone_groups = 1});
  CHECK(download(backend, out) == std::vector<double>{0.5, 1, 0, -0.5, 0, -1, 0});
  run(Opo{}, facts);
  CHECK(download(backend, out) == std::vector<double>{0.25, 1, 0, -0.75, 0, -1, 0});
  run(AboveWorst{}, facts);
  CHECK(download(backend, out) == std::vector<double>{1, 2, 0, 0, 0, 0, 0});

  CHECK_THAT(error_of([&] { run(Grpo{}, {view(placeholders)}); }), contains("row 4: reward is"));
  CHECK_THAT(error_of([&] {
               run(Opo{}, {view(placeholders), view(missing)});
             }),
             contains("lengths is missing"));
  CHECK_THAT(error_of([&] { run(Grpo{}, {view(placeholders).slice(0, 2)}); }),
             contains("placeholders has 2 values"));
  CHECK_THAT(error_of([&] { run(Grpo{.epsilon = -1}, facts); }), contains("epsilon is -1"));
}

TEST_CASE("rewards too large for a float advantage are refused") {
  Rows rows = rewarded({1e100, 0});
  CHECK_THAT(error_of([&] { estimate("rloo", rows); }), contains("row 0: advantages"));
  CHECK_THAT(error_of([&] { estimate("reinforce_plus_plus", rows); }), contains("row 0: returns"));
  rows = rewarded({1e300, -1e300});
  CHECK_THAT(error_of([&] { estimate("grpo", rows); }), contains("too far apart"));
}

TEST_CASE("a bad name, key or value says what there is to choose") {
  Serial backend;
  const auto message = [&](const std::string& stage) {
    return error_of([&] { pipeline_by_name(backend, {stage}); });
  };
  CHECK_THAT(message("gpro"), contains("'gpro'") && contains("pad_steps") && contains("rloo"));
  CHECK_THAT(message("grpo:eps=1"), contains("'eps'") && contains("epsilon, scale"));
  CHECK_THAT(message("grpo:epsilon"), contains("not key=value"));
  CHECK_THAT(message("grpo:epsilon=1x"), contains("epsilon is '1x'"));
  CHECK_THAT(message("grpo:epsilon=nan"), contains("epsilon is 'nan'"));
  CHECK_THAT(message("grpo:ddof=0,ddof=1"), contains("twice"));
  CHECK_THAT(message("grpo:scale=all"), contains("group, batch, none"));
  CHECK_THAT(message("reinforce:gamma=1"), contains("takes none"));
  CHECK_THAT(message("pad_steps"), contains("steps is 0"));
  CHECK_THAT(message("pad_steps:steps=2.5"), contains("whole number"));
  CHECK_THAT(message("gae:lambda=2"), contains("lambda is 2"));
  CHECK_THAT(message("gdpo"), contains("weights is empty"));
}

}  // namespace cohort::test
