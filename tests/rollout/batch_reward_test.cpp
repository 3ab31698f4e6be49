#include <atomic>
#include <future>
#include <thread>

#include "cohort/rollout/rewards/weighted_sum.hpp"
#include "rollout/scripted.hpp"
#include "support/catch.hpp"

namespace cohort::test {
namespace {

/// Keeps its batches, and rewards each reply with its place in one.
struct BatchLog {
  std::shared_ptr<std::vector<RewardBatch>> batches = std::make_shared<std::vector<RewardBatch>>();

  std::vector<double> operator()(const RewardBatch& batch) const {
    batches->push_back(batch);
    std::vector<double> places;
    while (places.size() < batch.size()) {
      places.push_back(static_cast<double>(places.size()));
    }
    return places;
  }
};

static_assert(BatchReward<BatchLog> && !Reward<BatchLog>);

Task graded_by(const AnyReward& reward, int id = 0) {
  return {.messages = {{"user", concat("Q", id)}}, .row = {{"id", id}}, .reward = reward};
}

}  // namespace

TEST_CASE("batches hold whole groups in order, whichever episodes end first") {
  const BatchLog log;
  const AnyReward reward = log;
  std::vector<EnvironmentGroup> tasks;
  for (int id = 0; id < 3; ++id) {
    tasks.emplace_back(graded_by(reward, id));
  }
  EpisodeOptions options = chat_options();
  options.runs = 100;
  options.max_active = GENERATE(30, 300);
  const ScriptedSampler uneven{[](const std::string&, const Request<>& request) {
    return std::string(request.id % 5, 'x');
  }};
  const std::vector<Episode> episodes = play(uneven, tasks, options);

  REQUIRE(log.batches->size() == 2);
  REQUIRE(log.batches->front().size() == 200);
  REQUIRE(log.batches->back().size() == 100);
  for (int i = 0; i < 300; ++i) {
    const RewardInput& input = (*log.batches)[i / 200][i % 200];
    REQUIRE(input.row["id"] == i / 100);
    REQUIRE(input.response == episodes[i].response);
    REQUIRE(episodes[i].reward == i % 200);
  }
}

TEST_CASE("tasks share a batch only if they share the reward") {
  const AnyReward one = BatchLog{};
  const AnyReward other = BatchLog{};
  const auto episodes = play(replying({"42"}), {graded_by(one), graded_by(other), question(),
                                                graded_by(one), graded_by(one), graded_by(other)});
  std::vector<double> rewards;
  for (const Episode& episode : episodes) {
    rewards.push_back(episode.reward.value());
  }
  CHECK(rewards == std::vector<double>{0, 0, 1, 1, 2, 1});
}

TEST_CASE("a batch has the conversation and the tokens that follow the prompt") {
  const BatchLog log;
  Task task = graded_by(log);
  task.tools = {doubling_tool()};
  const Episode episode =
      play(replying({call_text("double", R"({"n": 21})"), "<think>so</think>42"}), {task}).front();
  const RewardInput& input = log.batches->at(0).at(0);
  CHECK(input.context.prompt == Json::parse(R"([{"role": "user", "content": "Q0"}])"));
  CHECK(input.messages == Json::parse(R"([
    {"role": "assistant", "content": "", "tool_calls":
      [{"type": "function", "function": {"name": "double", "arguments": {"n": 21}}}]},
    {"role": "tool", "content": "42"},
    {"role": "assistant", "content": "<think>so</think>42"}])"));
  const Experience& row = episode.experiences.front();
  CHECK(input.tokens == std::vector(row.tokens.begin() + row.prompt_length, row.tokens.end()));

  task = graded_by(log);
  task.messages.push_back({.role = "assistant", .content = "It is ", .prefix = true});
  play(replying({"42"}), {task});
  CHECK(log.batches->at(1).at(0).messages ==
        Json::parse(R"([{"role": "assistant", "content": "It is 42"}])"));
}

TEST_CASE("an episode with the truncated reward keeps its place in the batch") {
  const AnyReward reward = BatchLog{};
  EpisodeOptions options = chat_options();
  options.sampling.max_tokens = 4;
  options.truncated_reward = -1;
  const ScriptedSampler sampler{[](const std::string& prompt, const Request<>&) {
    return prompt.find("Q0") == std::string::npos ? "a" : "far too long";
  }};
  const auto episodes = play(sampler, {graded_by(reward, 0), graded_by(reward, 1)}, options);
  CHECK(episodes[0].reward == -1);
  CHECK(episodes[1].reward == 1);
}

TEST_CASE("a batch that throws, miscounts or hangs has no rewards") {
  const auto failure_of = [](const AnyReward& reward) {
    EpisodeOptions options = chat_options();
    options.runs = 2;
    options.timeout_seconds = 0.3;
    const auto episodes = play(replying({"a"}), {graded_by(reward)}, options);
    CHECK((!episodes[0].reward && !episodes[1].reward));
    return episodes[1].failure;
  };
  CHECK(failure_of([](const RewardBatch&) -> std::vector<double> { throw Error("no"); }) ==
        "the reward failed: no");
  CHECK(failure_of([](const RewardBatch&) { return std::vector{1.0}; }) ==
        "the reward failed: it gave 1 rewards for 2 replies");
  CHECK(failure_of([](const RewardBatch&) { return std::vector(2, std::nan("")); }) ==
        "the reward is nan, which is not finite");
  std::promise<void> release;
  CHECK(failure_of([released = release.get_future().share()](const RewardBatch&) {
          released.wait();
          return std::vector(2, 1.0);
        }) == "the reward gave no answer within 0.3 seconds");

  Task task = question();
  task.turn_reward = BatchLog{};
  CHECK_THAT(play(replying({"a"}), {task}).front().failure, contains("turn_reward cannot be"));
}

TEST_CASE("a sum gives a batch to the terms that want one, and leaves out those that abstain") {
  const auto picky = [](const Json&, std::string_view reply) -> RewardResult {
    require(reply != "broken", "it broke");
    return reply == "skip" ? RewardResult{.abstains = true} : RewardResult{.value = 1};
  };
  const AnyReward sum = WeightedSum({{10, "place", BatchLog{}}, {0.5, "picky", picky}});
  REQUIRE(sum.batched());
  const auto results =
      sum.score_batch({{.response = "broken"}, {.response = "a"}, {.response = "skip"}});
  CHECK(results[0].failure == "picky: the reward failed: it broke");
  CHECK(results[1].value == 10.5);
  CHECK(results[2].value == 20);
  CHECK(results[2].parts == std::map<std::string, double>{{"place", 2}});
  CHECK(sum({}, "a").value == 0.5);

  const AnyReward alone = WeightedSum({{1, "picky", picky}});
  CHECK(!alone.batched());
  CHECK(alone({}, "skip").failure == "no term of the sum has a value for this row");
}

TEST_CASE("a rollout can be cancelled between the calls of a batch") {
  const auto calls = std::make_shared<std::atomic<int>>();
  const auto slow = [calls](const Json&, std::string_view) {
    ++*calls;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return 1.0;
  };
  EpisodeOptions options = chat_options();
  options.runs = 100;
  options.progress = [&](Index, Index) { require(*calls == 0, "cancelled"); };
  const Task task = graded_by(WeightedSum({{1, "place", BatchLog{}}, {1, "slow", slow}}));
  CHECK(error_of([&] { play(replying({"a"}), {task}, options); }) == "cancelled");
  CHECK(*calls < 100);
}

}  // namespace cohort::test
