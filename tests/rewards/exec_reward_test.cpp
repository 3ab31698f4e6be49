#include <future>

#include "cohort/rollout/reward_by_name.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {

static_assert(Reward<ExecReward>);

/// A command that rewards its n-th request with n, and first runs `fault` if the request says so.
std::string counter(const std::string& fault = ":") {
  return "n=0; while read -r line; do case $line in *fault*) " + fault +
         R"(;; esac; n=$((n + 1)); echo "{\"reward\": $n}"; done)";
}

bool has_children() {
  siginfo_t child{};
  return ::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

TEST_CASE("the command stays running, gets the row and the reply, and ends with the reward") {
  const Scratch scratch;
  const std::string log = (scratch / "log").string();
  const std::string long_reply(300'000, 'x');
  {
    const AnyReward reward =
        reward_by_name("exec:tee " + log + " | (" + counter() + "); echo end >>" + log);
    CHECK(reward({{"id", 7}, {"response", "old"}}, "é\n\xFF").value == 1);
    CHECK(reward(Json::object(), long_reply).value == 2);
    CHECK(has_children());
  }
  CHECK(!has_children());
  const std::string expected = R"({"id":7,"response":"\u00e9\n\ufffd"})"
                               "\n{\"response\":\"" +
                               long_reply + "\"}\nend\n";
  CHECK((read_file(log) == expected));
}

TEST_CASE("a fault costs one reward, and the command starts afresh") {
  const auto [fault, cause] = GENERATE(table<std::string, std::string>({
      {"exit 3", "exited with status 3"},
      {"kill -9 $$", "killed by signal 9"},
      {"sleep 100", "no answer within 1 s"},
      {"echo loading; continue", "answered \"loading\": not valid JSON"},
      {"echo 0.5; continue", "expected a JSON object"},
      {"echo {}; continue", "'reward' is missing"},
      {R"(echo '{"reward": "1"}'; continue)", "must be a number"},
      {R"(echo '{"reward": NaN}'; continue)", "not valid JSON"},
  }));
  const ExecReward reward(counter(fault), {.timeout_seconds = fault == "sleep 100" ? 1.0 : 60.0});
  CHECK(reward(Json::object(), "good").value == 1);
  const RewardResult result = reward(Json::object(), "fault");
  CHECK(!result.value);
  CHECK_THAT(result.failure, contains(cause));
  CHECK(!has_children());
  CHECK(reward(Json::object(), "good").value == 1);
}

/// A Python command that rewards each request with its `id`, and runs `fault` after answer 3.
std::string echoing(const std::string& work, const std::string& fault) {
  return R"(python3 -uc '
import json, sys, threading, time
say = lambda value: sys.stdout.write(json.dumps(value) + "\n")
for line in sys.stdin:
    answer = {"reward": json.loads(line)["id"]}
    )" + work +
         R"(
    say(answer)
    if answer["reward"] == 3: )" +
         fault + "'";
}

TEST_CASE("a line too many is never trained on, and the command does not start again") {
  const auto [work, fault] = GENERATE(table<std::string, std::string>({
      {"", "say(answer)"},
      {"", R"(say({"level": "info"}))"},
      {"", R"(print("scored"))"},
      {"", "time.sleep(0.02); say(answer)"},
      {"time.sleep(0.02)", "time.sleep(0.02); say(answer)"},
      {"time.sleep(0.02)", "threading.Timer(0.01, say, [answer]).start()"},
  }));
  const std::string reader = GENERATE("", "cat | ");
  INFO(reader << work << "; " << fault);
  const auto watch = std::make_shared<ExecWatch>();
  const ExecReward reward(reader + echoing(work, fault), {.watch = watch});
  for (int id = 0; id < 8; ++id) {
    reward({{"id", id}}, "");
  }
  CHECK_THAT(error_of([&] { watch->finish(); }),
             contains("the reward command \"" + reader + "python3") && contains("out of step"));
  CHECK_THROWS_AS(watch->check(), Error);
  CHECK_THAT(reward({{"id", 0}}, "").failure, contains("out of step"));
  CHECK(!has_children());
}

TEST_CASE("an answer to a request that is still unread fails that very call") {
  const ExecReward reward(R"(read -r line; echo '{"reward": 1}'; sleep 0.1
                             echo '{"reward": 1}'; sleep 100)");
  reward(Json::object(), "x");
  CHECK_THAT(reward(Json::object(), "x").failure, contains("out of step"));
  CHECK_THAT(reward(Json::object(), "x").failure, contains("out of step"));
}

TEST_CASE("a watch finds output that waits in any of the processes") {
  const Scratch scratch;
  const std::string go = (scratch / "go").string();
  const auto watch = std::make_shared<ExecWatch>();
  const ExecReward sound(counter(), {.watch = watch});
  const ExecReward reward(counter("(until [ -e " + go + " ]; do sleep 0.01; done; echo {}) & :"),
                          {.processes = 2, .watch = watch});
  auto other = std::async(std::launch::async, reward, Json::object(), "good");
  CHECK(reward(Json::object(), "fault").value);
  CHECK(other.get().value);
  watch->check();
  scratch.write("go", "");
  const auto keep_checking = [&] {
    for (int wait = 0; wait < 30'000; ++wait) {
      watch->check();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  };
  CHECK_THAT(error_of(keep_checking), contains("wrote \"{}\" while no request was open"));
  CHECK(!reward(Json::object(), "good").value);
  CHECK(sound(Json::object(), "good").value == 1);
}

TEST_CASE("a watch remembers the output that a command left at its end") {
  const auto watch = std::make_shared<ExecWatch>();
  CHECK(ExecReward(counter() + "; echo {}", {.watch = watch})(Json::object(), "x").value == 1);
  CHECK_THAT(error_of([&] { watch->finish(); }), contains("after its last answer"));
}

TEST_CASE("a sound command raises no alarm, however it reads and whenever it is checked") {
  const std::string command = GENERATE(
      counter(), "cat | cat | (" + counter() + ")", echoing("", "time.sleep(0.02)"),
      std::string(R"(echo; while read -r line; do echo '{"reward": 1}'; echo; done; echo ' ')"),
      std::string(R"(read -r line; echo '{"reward": 1}')"),
      // It leaves the line's end unread until it has answered.
      std::string(R"(bash -c 'while read -r -d "}" line; do echo "{\"reward\": 1}"; done')"));
  INFO(command);
  const auto watch = std::make_shared<ExecWatch>();
  const ExecReward reward(command, {.processes = 2, .watch = watch});
  const auto score = [&] {
    std::string failures;
    for (int id = 0; id < 40; ++id) {
      failures += reward({{"id", id}}, std::string(id == 9 ? 70'000 : 1, 'x')).failure;
      watch->check();
    }
    return failures;
  };
  auto other = std::async(std::launch::async, score);
  CHECK(score().empty());
  CHECK(other.get().empty());
  watch->finish();
  CHECK(!has_children());
  CHECK(reward({{"id", 0}}, "").value);
}

TEST_CASE("the command may decline one reply and go on") {
  const ExecReward reward(counter(R"(echo '{"reward": null, "error": "no key"}'; continue)"));
  CHECK(reward(Json::object(), "good").value == 1);
  const RewardResult result = reward(Json::object(), "fault");
  CHECK(!result.value);
  CHECK_THAT(result.failure, contains("no key"));
  CHECK(reward(Json::object(), "good").value == 2);
}

TEST_CASE("a command that never reads neither blocks nor kills us") {
  const auto [command, cause] = GENERATE(table<std::string, std::string>({
      {"./no-such-program 2>/dev/null", "exited with status 127"},
      {"exec <&-; sleep 100", "no answer within"},
      {"cat /dev/zero", "a line of more than"},
  }));
  const ExecReward reward(command, {.timeout_seconds = cause == "no answer within" ? 0.2 : 60.0});
  CHECK_THAT(reward(Json::object(), std::string(1 << 20, 'x')).failure, contains(cause));
  CHECK(!has_children());
}

TEST_CASE("a command that ends after each answer loses no reward") {
  const ExecReward reward(R"(read -r line; echo '{"reward": 0.25}')");
  for (int i = 0; i < 20; ++i) {
    CHECK(reward(Json::object(), "x").value == 0.25);
  }
}

TEST_CASE("threads take turns at one command") {
  const AnyReward reward = reward_by_name("exec:" + counter());
  const auto total = [reward] {
    double sum = 0;
    for (int i = 0; i < 50; ++i) {
      sum += reward(Json::object(), "x").value.value_or(0);
    }
    return sum;
  };
  auto other = std::async(std::launch::async, total);
  const double ours = total();
  CHECK(ours + other.get() == 5050);
}

TEST_CASE("a pool runs as many commands at once as it may, and no more") {
  const Scratch scratch;
  const std::string log = (scratch / "log").string();
  // Each process answers only once three have started.
  const ExecReward reward("echo >>" + log + "; until [ $(wc -l <" + log +
                              ") -ge 3 ]; do sleep 0.01; done; " + counter(),
                          {.processes = 3});
  std::vector<std::future<RewardResult>> results;
  for (int i = 0; i < 12; ++i) {
    results.push_back(std::async(std::launch::async, reward, Json::object(), "x"));
  }
  for (auto& result : results) {
    CHECK(result.get().value);
  }
  CHECK(read_file(log) == "\n\n\n");
}

TEST_CASE("the command may name parts, and score each character") {
  const auto answering = [](const std::string& answer) {
    return ExecReward("read -r line; echo '" + answer + "'")(Json::object(), "a\u00E9b");
  };
  const RewardResult result =
      answering(R"({"reward": 1, "parts": {"style": 3}, "character_rewards": [0, 0.25, 0.75]})");
  CHECK(result.parts == std::map<std::string, double>{{"style", 3}});
  CHECK(result.byte_rewards == std::vector{0.0, 0.25, 0.0, 0.75});
  CHECK_THAT(answering(R"({"reward": 1, "character_rewards": [1]})").failure,
             contains("3 characters"));
  CHECK_THAT(answering(R"({"reward": 1, "character_rewards": [1, 1, 0]})").failure,
             contains("add up to 2"));
  CHECK_THAT(answering(R"({"reward": 1, "parts": [1]})").failure, contains("'parts'"));
}

TEST_CASE("the Python example is a reward") {
  const AnyReward reward =
      reward_by_name("exec:python3 '" COHORT_FIXTURES "/../../examples/reward.py'");
  const RewardResult result = reward({{"answer", "Paris"}}, "In paris.");
  CHECK(result.value == 0.8 + 0.2 * 0.5);
  CHECK(result.parts.at("found") == 1);
  CHECK(reward({{"answer", 3}}, "73").value == 0);
  CHECK_THAT(reward(Json::object(), "73").failure, contains("no answer"));
}

TEST_CASE("rewards are chosen by name") {
  CHECK(reward_by_name("math")({{"answer", 4}}, "4").value == 1);
  CHECK_THAT(error_of([] { reward_by_name("maths"); }),
             contains("'maths'") && contains("math, exact") && contains("exec:COMMAND"));
  CHECK_THAT(error_of([] { reward_by_name("exec: "); }), contains("needs a command"));
  CHECK_THAT(error_of([] { reward_by_name("exec:x", {.timeout_seconds = 0}); }),
             contains("timeout"));
  CHECK_THAT(error_of([] { reward_by_name("exec:x", {.processes = 0}); }), contains("processes"));
}

}  // namespace cohort::test
