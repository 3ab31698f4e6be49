#include "cohort/advantage/pipeline.hpp"
#include "support/algorithms.hpp"

namespace cohort::test {

COHORT_TEST_ON_EACH_BACKEND("the reward of a reply that ends in tool output reaches the policy") {
  TestType backend;
  const Experience scalar{.tokens = {1, 2, 3, 4, 5, 6},
                          .reward = 1,
                          .action_mask = {1, 0, 1, 0, 0},
                          .values = {0, kNan, 0, kNan, kNan},
                          .info = {{"greedy_reward", 0.0}}};
  Experience per_token = scalar;
  per_token.token_rewards = {0, 0, 0, 0, 1};
  for (const char* name : {"gae:gamma=0.5", "reinforce_plus_plus:gamma=0.5", "remax"}) {
    INFO(name);
    Rows rows{scalar, per_token};
    advantages(backend, estimator_by_name(name), rows);
    const float first = std::string_view(name) == "remax" ? 1 : 0.5;
    CHECK(rows[0].returns == std::vector<float>{first, 0, 1, 0, 0});
    CHECK(rows[1].returns == rows[0].returns);
  }
}

COHORT_TEST_ON_EACH_BACKEND("token estimators work on views, and never read a placeholder") {
  TestType backend;
  const auto offsets = upload(backend, std::vector<Index>{0, 2, 4, 4, 7});
  const auto placeholders = upload(backend, std::vector<std::uint8_t>{0, 1, 0, 0});
  const auto rewards = upload(backend, std::vector<float>{0, 1, kNan, kNan, 1, 0, 2});
  const auto values = upload(backend, std::vector<float>{0.5, 0.5, kNan, kNan, 1, 1, 1});
  BatchView<float> batch{.layout = {.offsets = view(offsets), .placeholders = view(placeholders)},
                         .token_rewards = view(rewards),
                         .values = view(values)};
  Buffer<float> out(backend, 7);
  Buffer<float> returns(backend, 7);
  const auto run = [&](const Gae& gae) {
    advantages(backend, gae, batch, view(out), view(returns));
  };

  run({.whiten = false});
  CHECK(download(backend, out) == std::vector<float>{0.5, 0.5, 0, 0, 2, 1, 1});
  CHECK(download(backend, returns) == std::vector<float>{1, 1, 0, 0, 3, 2, 2});
  run({});
  const Moments whitened = token_moments(backend, batch.layout, view(out));
  CHECK(whitened.count == 5);
  CHECK(std::abs(whitened.mean) < 1e-6);
  CHECK(std::abs(whitened.variance() - 1) < 1e-6);

  batch.layout.placeholders = {};
  CHECK_THAT(error_of([&] { run({}); }), contains("row 1: token_rewards or values"));
  batch.values = view(values).slice(0, 6);
  CHECK_THAT(error_of([&] { run({}); }), contains("values has 6 values"));
  const auto falling = upload(backend, std::vector<Index>{0, 5, 4, 7});
  batch.layout.offsets = view(falling);
  CHECK_THAT(error_of([&] { run({}); }), contains("offsets of row 1 fall"));
}

COHORT_TEST_ON_EACH_BACKEND("broadcasting on the backend equals filling the experiences") {
  TestType backend;
  Rows rows = with_hostile_placeholders(random_rows(5), 5);
  std::vector<float> rewards;
  for (Experience& row : rows) {
    row.token_rewards.clear();
    row.reward = row.reward.value_or(0);
    rewards.push_back(static_cast<float>(*row.reward));
  }
  advantages(backend, Reinforce{}, rows);
  const Batch<float> batch = make_batch(backend, rows);
  const Buffer<float> values = upload(backend, rewards);
  Buffer<float> out(backend, batch.response_tokens());
  broadcast(backend, view(batch).layout, view(values), view(out));
  CHECK(download(backend, out) == download(backend, batch.advantages));
}

TEST_CASE("whitening gives 0 for one token or for equal values") {
  Serial backend;
  for (const std::size_t size : {1, 7}) {
    std::vector<float> values(size, 1000.1F);
    const std::vector<Index> offsets{0, 1, std::ssize(values)};
    const Layout layout{view(offsets)};
    whiten(backend, layout, view(values), token_moments(backend, layout, view(values)));
    CHECK(values == std::vector<float>(size, 0));
  }
}

COHORT_TEST_ON_EACH_BACKEND("no stage changes a bit of a real row for placeholders") {
  TestType backend;
  std::vector<std::string> stages{"reward_filter:threshold=0.3",
                                  "invalid_reward_filter",
                                  "variance_filter:threshold=0.4",
                                  "dapo_filter:threshold=0.2",
                                  "overlong_penalty:max_length=5,buffer=3",
                                  "shape_reward:key=first,op=multiply",
                                  "mask_truncated",
                                  "kl_reward:coefficient=0.1",
                                  "reject:low=0.7,high=1.3",
                                  "pad_steps:steps=2,too_long=keep_last",
                                  "pad_to_multiple:multiple=7",
                                  "drop_placeholders"};
  REQUIRE(stages.size() == operators().names().size());
  stages.insert(stages.end(), {"grpo:scale=batch", "step_wise_grpo:step_norm=true",
                               "gdpo:weight.first=1,over=tokens"});
  for (const std::string_view name : estimators().names()) {
    stages.push_back(runnable(name));
  }
  for (const std::string& stage : stages) {
    const Pipeline pipeline = pipeline_by_name(backend, {stage});
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      INFO(stage << ", seed " << seed);
      Rows plain = random_rows(seed);
      Rows hostile = with_hostile_placeholders(plain, seed);
      Rows padded = plain;
      PadSteps{.steps = 4}(padded);
      const Metrics metrics = pipeline(plain);
      for (Rows* rows : {&hostile, &padded}) {
        CHECK(pipeline(*rows) == metrics);
        CHECK(real_only(*rows) == real_only(plain));
      }
    }
  }
}

COHORT_TEST_ON_EACH_BACKEND("every estimator takes no rows, and placeholders alone") {
  TestType backend;
  for (const std::string_view name : estimators().names()) {
    INFO(name);
    Rows rows;
    CHECK(advantages(backend, estimator_by_name(runnable(name)), rows) == AdvantageStats{});
    rows = {make_placeholder(random_rows(1)[0])};
    CHECK(advantages(backend, estimator_by_name(runnable(name)), rows) == AdvantageStats{});
    CHECK(rows[0].advantages == std::vector<float>{0});
  }
}

COHORT_TEST_ON_EACH_BACKEND("the KL reward and rejection are the same on views") {
  TestType backend;
  Rows rows = random_rows(8);
  InvalidRewardFilter{}(rows);
  std::erase_if(rows, [](const Experience& row) { return !takes_part(row); });
  rows = with_hostile_placeholders(rows, 8);
  Batch<float> batch = make_batch(backend, rows);
  const KlReward penalty{.coefficient = 0.1, .estimator = KlEstimator::k3};
  const RolloutRejection rule{.by = RejectBy::mean, .low = 0.8, .high = 1.2};

  const Moments kl = penalize(backend, penalty, view(batch), view(batch.token_rewards));
  CHECK(penalty(rows) == Metrics{{"kl", kl.mean}, {"rows", kl.count}});
  reject(backend, rule, view(batch), view(batch.mask));
  CHECK(rule(rows).at("rejected_tokens") > 0);
  CHECK(download(backend, batch.token_rewards) == gather<float>(rows, reward_per_token).values());
  CHECK(download(backend, batch.mask) == gather<std::uint8_t>(rows, full_action_mask).values());
}

}  // namespace cohort::test
