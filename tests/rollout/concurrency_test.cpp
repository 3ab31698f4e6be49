#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "rollout/scripted.hpp"
#include "support/catch.hpp"

namespace cohort::test {

const std::string kAnyCall = call_text("double", R"({"n": 1})");

/// Threads wait here until it opens. They give up in the end, so that a fault fails a test.
struct Gate {
  std::promise<void> promise;
  std::shared_future<void> future = promise.get_future();

  void open() { promise.set_value(); }
  bool wait() const {
    return future.wait_for(std::chrono::seconds(30)) == std::future_status::ready;
  }
};

Task question_with(std::function<std::string(const Json&)> call) {
  return question({{doubling_tool().spec, std::move(call)}});
}

TEST_CASE("no episode waits for another's slow tool") {
  Gate others_ended;
  std::vector<EnvironmentGroup> tasks(9, question({doubling_tool()}));
  tasks[0] = question_with([&](const Json&) { return others_ended.wait() ? "in time" : "late"; });
  EpisodeOptions options = chat_options();
  options.workers = 2;
  options.progress = [&, opened = false](Index done, Index total) mutable {
    if (done == total - 1 && !std::exchange(opened, true)) {
      others_ended.open();
    }
  };
  const auto episodes = play(replying({kAnyCall, "42"}), tasks, options);
  CHECK_THAT(episodes[0].transcript.at(2).text, contains("in time"));
}

struct Ordered : Environment {
  Opening opening;
  explicit Ordered(Opening given) : opening(std::move(given)) {}
  Opening open() override { return opening; }
  Feedback respond(const History&) override { return {.done = true}; }
  RewardResult grade(const History& history) override {
    return {history.messages.back().content == "second" ? 1 : 0};
  }
};

TEST_CASE("the calls of one reply run at once, or in order if the environment says so") {
  const bool parallel = GENERATE(true, false);
  Gate second_started;
  std::atomic<bool> first_ended = false;
  const Tool first{{"first"}, [&](const Json&) {
                     std::this_thread::sleep_for(std::chrono::milliseconds(20));
                     require(!parallel || second_started.wait(), "alone");
                     first_ended = true;
                     return "first";
                   }};
  const Tool second{{"second"}, [&](const Json&) {
                      const bool after = first_ended;
                      second_started.open();
                      return after != parallel ? "second" : "out of order";
                    }};
  const EnvironmentGroup group = [&](Index) {
    return std::make_unique<Ordered>(Opening{{{"user", "Q"}}, {}, {first, second}, parallel});
  };
  const Episode episode =
      play(replying({call_text("first", "{}") + call_text("second", "{}")}), {group})[0];
  CHECK(episode.reward == 1);
  CHECK(episode.tool_errors == 0);
  CHECK(episode.turns == 1);
}

TEST_CASE("episodes have the same bits whatever the timing and the limits") {
  const ScriptedSampler sampler{[](const std::string&, const Request<>& request) {
    const std::string number = std::to_string(request.id % 50);
    return request.id % 3 == 0 ? number : call_text("double", "{\"n\": " + number + "}");
  }};
  std::atomic<int> calls = 0;
  std::atomic<int> running = 0;
  std::atomic<bool> too_many = false;
  EpisodeOptions options = chat_options();
  options.runs = 4;
  const std::vector<EnvironmentGroup> tasks(
      5, question_with([&](const Json& arguments) {
        if (++running > options.workers) {
          too_many = true;
        }
        std::this_thread::sleep_for(std::chrono::microseconds(RandomStream().below(2000, calls++)));
        --running;
        return doubling_tool().call(arguments);
      }));
  const auto expected = play(sampler, tasks, options);
  for (const auto& [workers, active] : {std::pair{1, 1}, {3, 7}, {2, 100}}) {
    options.workers = workers;
    options.max_active = active;
    ScriptedSampler watched = sampler;
    CHECK(run_episodes(watched, nullptr, tiny_tokenizer(), tasks, options) == expected);
    CHECK(watched.most_at_once <= static_cast<std::size_t>(active));
    std::set<std::uint64_t> ids;
    for (const Request<>& request : watched.requests) {
      CHECK(ids.insert(request.id).second);
    }
  }
  CHECK_FALSE(too_many);
  CHECK(std::ranges::is_sorted(expected, {}, &Episode::id));
  options.batch = 1;
  CHECK(play(sampler, tasks, options)[0].transcript != expected[0].transcript);
}

TEST_CASE("what hangs, throws or gives rubbish costs one episode") {
  const auto gate = std::make_shared<Gate>();
  const auto rewarding = [](AnyReward reward) {
    Task task = question({doubling_tool()});
    task.reward = std::move(reward);
    return task;
  };
  const auto giving = [&](const RewardResult& result) {
    return rewarding([result](const Json&, std::string_view) { return result; });
  };
  const auto with_user = [](SimulatedUser user) {
    Task task = question();
    task.user = std::move(user);
    return task;
  };
  Task bad_turn = question();
  bad_turn.turn_reward = [](const Json&, std::string_view) { return RewardResult{{}, "no judge"}; };
  struct Case {
    EnvironmentGroup group;
    std::string cause;
    EpisodeStop stop = EpisodeStop::failed;
  };
  const EpisodeStop completed = EpisodeStop::completed;
  const std::vector<Case> cases = {
      {question_with([gate](const Json&) { return gate->wait() ? "" : "late"; }),
       "the tool 'double' gave no answer within 0.5 seconds"},
      {question_with([](const Json&) -> std::string { throw std::runtime_error("a\nb\xFF"); }),
       "the tool 'double' failed: a b\uFFFD"},
      {question_with([](const Json&) -> std::string { throw 7; }), "of an unknown type"},
      {question({doubling_tool(), doubling_tool()}), "two tools are called 'double'"},
      {with_user([](const Json&, const History&) { return "\xFF"; }), "not valid UTF-8"},
      {with_user([gate](const Json&, const History&) { return gate->wait() ? "" : "late"; }),
       "the environment gave no answer"},
      {bad_turn, "no judge"},
      {rewarding({}), "neither a reward nor a turn_reward"},
      {[](Index) { return nullptr; }, "it is null"},
      {rewarding([gate](const Json&, std::string_view) { return RewardResult{gate->wait()}; }),
       "the reward gave no answer", completed},
      {rewarding(
           [](const Json& row, std::string_view) { return RewardResult{row.at("x").size()}; }),
       "the reward failed", completed},
      {giving({}), "the reward gave no value", completed},
      {giving({NAN}), "the reward is nan", completed},
      {giving({.value = 1, .byte_rewards = {1}}), "1 byte_rewards for a reply of 2", completed},
      {giving({.value = 1, .byte_rewards = {1, NAN}}), "no finite float", completed},
  };
  std::vector<EnvironmentGroup> tasks;
  for (const Case& one : cases) {
    tasks.insert(tasks.end(), {one.group, question({doubling_tool()})});
  }
  EpisodeOptions options = chat_options();
  options.timeout_seconds = 0.5;
  options.workers = 2;  // fewer than hang, so each must be replaced
  const auto episodes = play(replying({kAnyCall, "42"}), tasks, options);
  gate->open();
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const Episode& broken = episodes[2 * i];
    CHECK_THAT(broken.failure, contains(cases[i].cause));
    CHECK(broken.stop == cases[i].stop);
    CHECK_FALSE(broken.reward);
    for (const Experience& row : broken.experiences) {
      CHECK_FALSE(total_reward(row));
    }
    CHECK(episodes[2 * i + 1].reward == 1);
  }
  CHECK(summarize(episodes).missing_rewards == std::ssize(cases));
  CHECK(summarize(episodes).reward_mean == 1);
}

TEST_CASE("a progress callback cancels, and leaves nothing running") {
  std::atomic<int> running = 0;
  const Task slow = question_with([&](const Json&) {
    ++running;
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    --running;
    return "";
  });
  ScriptedSampler sampler{[](const std::string& prompt, const Request<>&) {
    return prompt.find("Long") == std::string::npos ? kAnyCall : "";
  }};
  EpisodeOptions options = chat_options();
  options.progress = [&](Index, Index) { require(running == 0, "cancelled"); };
  const std::vector<EnvironmentGroup> tasks = {slow, question({}, "Long")};
  // The second request never ends by itself.
  struct Stalling : ScriptedSampler {
    Index submit(const Request<>& request) {
      const Index ticket = ScriptedSampler::submit(request);
      pending[ticket].steps_left = pending[ticket].steps_left == 1 ? SIZE_MAX : 1;
      return ticket;
    }
  } stalling{sampler};
  CHECK(error_of([&] { run_episodes(stalling, nullptr, tiny_tokenizer(), tasks, options); }) ==
        "cancelled");
  CHECK(stalling.requests.size() >= 2);
  CHECK(stalling.idle());
  CHECK(running == 0);
}

}  // namespace cohort::test
