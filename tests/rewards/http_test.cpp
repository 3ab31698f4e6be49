#include <atomic>
#include <future>

#include "cohort/rollout/reward_by_name.hpp"
#include "cohort/rollout/tools_by_name.hpp"
#include "support/catch.hpp"
#include "support/loopback.hpp"

namespace cohort::test {

TEST_CASE("an endpoint gets the row, the reply and the headers") {
  const LoopbackServer server([](const httplib::Request& request, httplib::Response& response) {
    const bool expected =
        request.method == "POST" && request.path == "/score" &&
        request.get_header_value("Content-Type") == "application/json" &&
        request.get_header_value("X-Key") == "k" &&
        Json::parse(request.body) == Json{{"id", 7}, {"response", "\u00E9\uFFFD"}};
    response.set_content(Json{{"reward", expected ? 0.5 : 0}}.dump(2), "application/json");
  });
  const AnyReward reward = reward_by_name(server.url() + "/score", {}, {.headers = {"X-Key: k"}});
  CHECK(reward({{"id", 7}}, "\u00E9\xFF").value == 0.5);
  CHECK(reward({{"id", 8}}, "").value == 0);
}

TEST_CASE("an endpoint's fault costs one reward, or breaks one call") {
  const auto [fault, cause] = GENERATE(table<std::string, std::string>({
      {"hang", "no answer within 1 s"},
      {"cut", "gave no answer: "},
      {"busy", "status 503"},
      {"moved", "status 307"},
      {"page", "not valid JSON"},
      {"flood", "more than 16777216 bytes"},
  }));
  std::atomic<bool> over = false;
  const LoopbackServer server([&](const httplib::Request& request, httplib::Response& response) {
    const auto asks = [&](const char* word) {
      return request.body.find(word) != std::string::npos;
    };
    response.set_content(R"({"reward": 1, "result": "ok", "tools": [{"name": "a"}]})", "text/json");
    if (asks("hang")) {
      over.wait(false);
    } else if (asks("cut")) {
      response = {};
      response.set_content_provider(100, "text/json", [](auto, auto, auto&) { return false; });
    } else if (asks("busy")) {
      response.status = 503;
    } else if (asks("moved")) {
      response.set_redirect("/", 307);
    } else if (asks("page") || asks("flood")) {
      response.body = asks("page") ? "<html>" : std::string(17 << 20, ' ');
    }
  });
  const HttpOptions options{.timeout_seconds = fault == "hang" ? 1.0 : 60.0, .connections = 1};
  const HttpReward reward(server.url() + "/?key=secret", options);
  const RewardResult result = reward(Json::object(), fault);
  CHECK(!result.value);
  CHECK_THAT(result.failure, contains(cause) && contains(server.url()) && !contains("secret"));
  CHECK(reward(Json::object(), "good").value == 1);

  const Tool tool = tools_by_name(server.url(), {}, options).at(0);
  CHECK_THAT(error_of([&, word = fault] { tool.call({{"x", word}}); }), contains(cause));
  CHECK(tool.call(Json::object()) == "ok");
  over = true;
  over.notify_all();
}

TEST_CASE("an endpoint gets as many requests at once as it may, and no more") {
  std::atomic<int> arrived = 0;
  std::atomic<int> active = 0;
  std::atomic<bool> crowded = false;
  const LoopbackServer server([&](const httplib::Request&, httplib::Response& response) {
    ++arrived;
    if (++active > 3) {
      crowded = true;
    }
    // No answer comes until three requests have.
    for (int wait = 0; wait < 10 || (arrived < 3 && wait < 10'000); ++wait) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    --active;
    response.set_content(arrived < 3 ? "alone" : R"({"reward": 1})", "application/json");
  });
  const HttpReward reward(server.url(), {.connections = 3});
  std::vector<std::future<RewardResult>> results;
  for (int i = 0; i < 12; ++i) {
    results.push_back(std::async(std::launch::async, reward, Json::object(), "x"));
  }
  for (auto& result : results) {
    CHECK(result.get().value == 1);
  }
  CHECK(!crowded);
}

TEST_CASE("an endpoint's options are checked before anything is sent") {
  const LoopbackServer server([](const httplib::Request&, httplib::Response&) {});
  const auto error_with = [&](const HttpOptions& options) {
    return error_of([&] { HttpReward(server.url(), options); });
  };
  CHECK_THAT(error_with({.timeout_seconds = -1}), contains("timeout_seconds"));
  CHECK_THAT(error_with({.connections = 0}), contains("connections"));
  CHECK_THAT(error_with({.headers = {"no colon"}}), contains("Name: value"));
}

}  // namespace cohort::test
