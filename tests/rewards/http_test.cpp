#include <atomic>
#include <cstdlib>
#include <ctime>
#include <future>

#include "cohort/rollout/reward_by_name.hpp"
#include "cohort/rollout/tools_by_name.hpp"
#include "cohort/sys/secrets.hpp"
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
      {"lost", "status 404"},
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
    } else if (asks("lost")) {
      response.status = 404;
    } else if (asks("moved")) {
      response.set_redirect("/", 307);
    } else if (asks("page") || asks("flood")) {
      response.body = asks("page") ? "<html>" : std::string(17 << 20, ' ');
    }
  });
  const bool lasts = fault == "hang" || fault == "cut";
  const HttpOptions options{.timeout_seconds = lasts ? 1.0 : 60.0, .connections = 1};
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

TEST_CASE("a busy endpoint is asked again, and costs nothing") {
  const int status = GENERATE(429, 500, 503);
  std::atomic<int> requests = 0;
  const LoopbackServer server([&](const httplib::Request&, httplib::Response& response) {
    response.status = ++requests % 2 == 1 ? status : 200;
    response.set_content(R"({"reward": 1, "result": "ok", "tools": [{"name": "a"}]})", "text/json");
  });
  CHECK(HttpReward(server.url())(Json::object(), "x").value == 1);
  CHECK(tools_by_name(server.url()).at(0).call(Json::object()) == "ok");
  CHECK(requests == 6);
}

TEST_CASE("Retry-After is honoured, in seconds and as a date") {
  const bool as_date = GENERATE(false, true);
  std::atomic<std::time_t> open_at = 0;
  std::atomic<int> requests = 0;
  const LoopbackServer server([&](const httplib::Request&, httplib::Response& response) {
    response.set_content(R"({"reward": 1})", "text/json");
    if (++requests == 1) {
      const std::time_t then = open_at = std::time(nullptr) + 1;
      std::tm parts{};
      char date[40];
      std::strftime(date, sizeof(date), "%a, %d %b %Y %T GMT", ::gmtime_r(&then, &parts));
      response.set_header("Retry-After", as_date ? date : "1");
    }
    response.status = requests == 1 || std::time(nullptr) < open_at ? 429 : 200;
  });
  CHECK(HttpReward(server.url())(Json::object(), "x").value == 1);
  CHECK(requests <= 3);  // the clock of time() may lag by a tick
}

TEST_CASE("retries end with the time-out, and the failure names the status and the tries") {
  const LoopbackServer server([](const httplib::Request& request, httplib::Response& response) {
    response.status = 503;
    if (request.path == "/later") {
      response.set_header("Retry-After", "3600");
    }
  });
  CHECK_THAT(HttpReward(server.url(), {.timeout_seconds = 1})(Json::object(), "x").failure,
             contains("status 503") && contains(" tries)"));
  CHECK_THAT(HttpReward(server.url() + "/later")(Json::object(), "x").failure,
             contains("asking to wait 3600 s (1 try)"));
}

TEST_CASE("a lost connection is tried again where that is safe and may help") {
  std::atomic<int> cuts = 0;
  LoopbackServer server([&](const httplib::Request&, httplib::Response& response) {
    if (cuts.exchange(0) > 0) {
      response.set_content_provider(100, "text/json", [](auto, auto, auto&) { return false; });
    } else {
      response.set_content(R"({"reward": 1, "result": 1, "tools": [{"name": "a"}]})", "text/json");
    }
    response.set_header("Connection", "close");
  });
  const HttpReward reward(server.url(), {.timeout_seconds = 1});
  const Tool tool = tools_by_name(server.url()).at(0);
  cuts = 1;
  CHECK(reward(Json::object(), "x").value == 1);
  cuts = 1;
  CHECK_THAT(error_of([&] { tool.call(Json::object()); }), contains("(1 try)"));
  server.stop();
  CHECK_THAT(reward(Json::object(), "x").failure, contains(" tries)"));
  CHECK_THAT(reward(Json::object(), "x").failure, contains("(1 try)"));
}

TEST_CASE("a setting is stored without its secrets") {
  const auto [given, stored] = GENERATE(table<std::string, std::string>({
      {"http://me:pw@h:1/x?key=K&v=2#f",
       "http://[hidden]:[hidden]@h:1/x?key=[hidden]&v=[hidden]#[hidden]"},
      {"0.5 * https://token@h?KEY&S0s=", "0.5 * https://[hidden]@h?[hidden]&[hidden]"},
      {"HTTP://me:p@w@[::1]/", "HTTP://[hidden]:[hidden]@[::1]/"},
      {"http://me:p/w?@h/x", "http://[hidden]:[hidden]@h/x"},
      {"http://h?a=${A}&b=K${B}", "http://h?a=${A}&b=[hidden]${B}"},
      {"${ENGINE}/x?key=K", "${ENGINE}/x?key=[hidden]"},
  }));
  CHECK(without_secrets(given) == stored);
  CHECK(without_secrets(stored) == stored);
}

TEST_CASE("a setting with no secrets is stored as it is") {
  for (const char* same : {"", "math", "http://", "http://h:80/@me/x?", "http://[::1]/@me",
                           "https://me:${P}@${H}:${PORT}/x?key=${K}", "regex://a@b.*?c",
                           "2 * regex:https://a@b?c=d", "exec:curl http://h?a=b"}) {
    CHECK(without_secrets(same) == same);
  }
}

TEST_CASE("a URL's secrets reach the endpoint, from the environment too, and no message") {
  ::setenv("COHORT_TEST_SECRET", "s3cret/&@ x", 1);
  const std::string secret = GENERATE("${COHORT_TEST_SECRET}", "s3cret%2F%26%40%20x");
  const LoopbackServer server([](const httplib::Request& request, httplib::Response& response) {
    const std::string key = request.get_param_value("key");
    const bool known = key == "s3cret/&@ x" &&
                       request.get_header_value("Authorization") == "Basic bWU6czNjcmV0LyZAIHg=";
    const std::string asked = Json::parse(request.body).at("response");
    const Json answer{{"reward", asked == "score" ? Json(known ? 1 : 0) : Json()}, {"error", key}};
    response.status = asked == "refuse" ? 403 : 200;
    response.set_content(asked == "page" ? request.target : answer.dump(), "text/json");
  });
  const std::string url =
      concat("http://me:", secret, '@', server.url().substr(7), "/x?key=", secret);
  const AnyReward reward = reward_by_name(url);
  CHECK(reward(Json::object(), "score").value == 1);
  for (const char* asked : {"decline", "refuse", "page"}) {
    CHECK_THAT(reward(Json::object(), asked).failure, contains("[hidden]") && !contains("s3cret"));
  }
  CHECK_THAT(error_of([&] { reward_by_name(without_secrets(url + "&b=c")); }),
             contains("give the URL again") && contains("environment"));
  CHECK_THAT(error_of([&] { tools_by_name(url + "&b=${COHORT_TEST_UNSET}"); }),
             contains("variable COHORT_TEST_UNSET") && !contains("s3cret"));
  CHECK_THAT(error_of([&] { tools_by_name("x" + url); }),
             contains("unknown") && !contains("s3cret"));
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

TEST_CASE("the address of a judge or an MCP server is stored without its secrets") {
  CHECK(without_secrets("0.5 * judge:https://me:p,w@a/v1?k=x,model=m,rubric=Why? a@b") ==
        "0.5 * judge:https://[hidden]:[hidden]@a/v1?k=[hidden],model=m,rubric=Why? a@b");
  CHECK(without_secrets("mcp:http://a/mcp?k=x,only=b") == "mcp:http://a/mcp?k=[hidden],only=b");
  for (const char* plain : {"mcp", "judge", "judge:${URL},model=m", "mcp:${PYTHON} a.py ?x=1"}) {
    CHECK(without_secrets(plain) == plain);
  }
}

TEST_CASE("server-sent events are the same wherever their pieces are cut") {
  const std::string body =
      ": hi\r\nid: 1\r\ndata:\r\n\r\ndata: a\r\ndata:b\r\n\r\ndata: c\r\rdata: d\n";
  for (std::size_t cut = 0; cut <= body.size(); ++cut) {
    detail::EventStream stream;
    std::vector<std::string> events = stream.take(body.substr(0, cut));
    std::ranges::move(stream.take(body.substr(cut)), std::back_inserter(events));
    CHECK(events == std::vector<std::string>{"a\nb", "c"});
  }
}

TEST_CASE("a judge is not asked without the prompt") {
  std::atomic<int> requests = 0;
  const LoopbackServer server([&](const httplib::Request&, httplib::Response& response) {
    ++requests;
    response.set_content(R"({"choices": [{"message": {"content": null}}]})", "application/json");
  });
  const JudgeReward judge({.url = server.url(), .rubric = "Is it polite?"});
  CHECK_THAT(judge({{"answer", 1}}, "Hi").failure, contains("no 'prompt'"));
  CHECK(requests == 1);
  CHECK_THAT(judge({{"prompt", "Q"}}, "\xFF").failure, contains("has no line"));
}

}  // namespace cohort::test
