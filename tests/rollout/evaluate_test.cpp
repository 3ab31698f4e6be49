#include "cohort/rollout/evaluate.hpp"

#include <bit>
#include <future>

#include "rollout/scripted.hpp"
#include "support/catch.hpp"

namespace cohort::test {

TEST_CASE("the interval of 0/1 scores is Wilson's") {
  // From scipy.stats.binomtest(correct, count).proportion_ci(method="wilson").
  const auto [correct, count, low, high] = GENERATE(table<int, int, double, double>({
      {0, 10, 0.0, 0.27753279986288926},
      {1, 1, 0.20654931437723745, 1.0},
      {7, 10, 0.39677814746114526, 0.892208732593699},
      {81, 263, 0.2552885198782742, 0.36620957698280004},
      {50, 50, 0.9286524008666412, 1.0},
  }));
  std::vector<double> scores(count, 0);
  std::fill_n(scores.begin(), correct, 1);
  const Estimate estimate = estimate_mean(scores);
  CHECK(std::abs(estimate.low - low) < 1e-12);
  CHECK(std::abs(estimate.high - high) < 1e-12);
}

TEST_CASE("the interval over problems covers the truth about 95 times in 100") {
  // Problems differ in difficulty, so their samples are not independent trials.
  const double scale = GENERATE(1.0, 10.0);
  int covered = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<double> scores(60);
    for (std::size_t problem = 0; problem < scores.size(); ++problem) {
      const RandomStream stream = RandomStream(trial).fork(problem);
      const double chance = stream.uniform(8) * stream.uniform(8);
      for (int sample = 0; sample < 8; ++sample) {
        scores[problem] += stream.uniform(sample) < chance ? scale / 8 : 0;
      }
    }
    const Estimate estimate = estimate_mean(scores);
    covered += estimate.low <= scale / 3 && scale / 3 <= estimate.high ? 1 : 0;
  }
  CHECK(covered > 1860);
  CHECK(covered < 1940);
}

TEST_CASE("pass@k is the share of the subsets of k samples that hold a correct one") {
  for (int correct = 0; correct <= 6; ++correct) {
    for (int k = 1; k <= 6; ++k) {
      double subsets = 0;
      double passing = 0;
      for (unsigned subset = 0; subset < 64; ++subset) {
        subsets += std::popcount(subset) == k ? 1 : 0;
        passing += std::popcount(subset) == k && subset % (1U << correct) != 0 ? 1 : 0;
      }
      CHECK(std::abs(pass_at_k(6, correct, k) - passing / subsets) < 1e-15);
    }
  }
  CHECK_THAT(error_of([] { pass_at_k(4, 1, 5); }), contains("k is 5"));
}

/// Run r has the outcome `outcomes[r]`, from a scorer that is asynchronous.
EnvironmentGroup with_outcomes(std::vector<std::optional<double>> outcomes) {
  return [outcomes = std::move(outcomes)](Index run) {
    Task task = question();
    task.turn_reward = [](const Json&, std::string_view) { return RewardResult{7}; };
    task.reward = awaited([outcome = outcomes.at(run)](const Json&, std::string_view) {
      return std::async(std::launch::async, [outcome] { return RewardResult{outcome}; });
    });
    return task(run);
  };
}

TEST_CASE("the evaluator is greedy by default, and counts missing outcomes apart") {
  ScriptedSampler sampler = replying({"A"});
  const auto run = [&](const std::vector<EnvironmentGroup>& problems, EvaluationOptions options) {
    return evaluate(sampler, nullptr, tiny_tokenizer(), problems, chat_options(), options);
  };
  const Evaluation greedy =
      run({with_outcomes({1}), with_outcomes({std::nullopt}), with_outcomes({0})}, {});
  CHECK(sampler.requests.at(0).options.temperature == 0);
  REQUIRE(greedy.accuracy);
  CHECK(greedy.accuracy->mean == 0.5);
  CHECK(greedy.stats.missing_rewards == 1);
  CHECK(greedy.pass_at == std::map<Index, double>{{1, 0.5}});
  CHECK(greedy.problems.at(0).score == 1);
  CHECK_FALSE(greedy.problems.at(1).score);

  const std::vector<EnvironmentGroup> problems = {with_outcomes({0.7 + 0.2 + 0.1, 0.5, 0}),
                                                  with_outcomes({0, std::nullopt, 0})};
  const Evaluation sampled = run(problems, {.samples = 3, .temperature = 0.7});
  CHECK(sampler.requests.back().options.temperature == 0.7);
  CHECK(sampled.accuracy.value_or(Estimate{}).mean == 0.25);
  CHECK(std::abs(sampled.pass_at.at(1) - 1.0 / 6) < 1e-15);
  CHECK(std::abs(sampled.pass_at.at(2) - 1.0 / 3) < 1e-15);
  CHECK(sampled.pass_at.at(3) == 1);
  CHECK(run(problems, {.samples = 3, .temperature = 1, .threshold = 0.5}).problems[0].score ==
        2.0 / 3);

  CHECK_FALSE(run({with_outcomes({std::nullopt})}, {}).accuracy);
  CHECK_THAT(error_of([&] { run(problems, {.samples = 3}); }), contains("set a temperature"));
}

}  // namespace cohort::test
