// Requests to an HTTP endpoint, each a POST of one JSON object.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/services/service.hpp"
#include "cohort/sys/http.hpp"

namespace cohort {

struct HttpOptions {
  /// For each request with all its tries, from when a connection is free.
  double timeout_seconds = 60;
  /// The most requests under way at once. Further ones wait.
  Index connections = 4;
  /// Lines such as "Authorization: Bearer KEY".
  std::vector<std::string> headers{};
};

namespace detail {

/// What the connections to one endpoint share.
struct HttpEndpoint {
  HttpEndpoint(ResolvedUrl address, bool may_repeat)
      : url(std::move(address)), repeatable(may_repeat) {}

  ResolvedUrl url;
  /// Whether a request that may have been carried out can be sent again.
  bool repeatable;
  /// It has answered, and not been given up since. Only then is a lost connection waited out, as
  /// waiting mends no wrong address.
  std::atomic<bool> reached = false;
};

/// Stays open between requests. It follows no redirect, and uses the environment's proxy for any
/// host but this one.
class HttpConnection : public Connection {
 public:
  HttpConnection(std::shared_ptr<HttpEndpoint> endpoint, HttpOptions options)
      : endpoint_(std::move(endpoint)), options_(std::move(options)) {}

  std::string ask(const std::string& line) override {
    constexpr double kFirstPause = 0.1;
    const auto start = std::chrono::steady_clock::now();
    const auto seconds_left = [&] {
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
      return std::max(options_.timeout_seconds - spent.count(), 1e-3);
    };
    std::string earlier;
    for (Index tries = 1;; ++tries) {
      HttpResponse response = http_.send({.url = endpoint_->url.with_secrets(),
                                          .headers = options_.headers,
                                          .json = line,
                                          .timeout_seconds = seconds_left(),
                                          .direct = endpoint_->url.is_loopback()});
      if (response.status != 0) {
        endpoint_->reached = true;
      }
      if (response.ok()) {
        return std::move(response.body);
      }
      const double left = seconds_left();
      const bool may_pass =
          response.may_pass(left) &&
          (!response.lost || (endpoint_->reached && (endpoint_->repeatable || !response.sent)));
      // Pauses shrink towards the end, so that the last try comes just before the time-out.
      const double pause = std::max({std::min(response.pause(kFirstPause, tries).count(), left / 2),
                                     static_cast<double>(response.asked_wait), kFirstPause});
      if (may_pass && pause + kFirstPause <= left) {
        earlier = concat(", and before that ", cause_of(response));
        std::this_thread::sleep_for(std::chrono::duration<double>(pause));
        continue;
      }
      if (response.lost && may_pass) {
        endpoint_->reached = false;
      }
      fail<Error>(cause_of(response), response.timed_out ? earlier : "", " (", tries,
                  tries == 1 ? " try)" : " tries)");
    }
  }

 private:
  std::string cause_of(const HttpResponse& response) const {
    if (response.timed_out) {
      return concat("gave no answer within ", options_.timeout_seconds, " s");
    }
    if (!response.failure.empty()) {
      return concat("gave no answer: ", response.failure);
    }
    const std::string body = endpoint_->url.secrets().hidden_in(response.body);
    return concat(
        "answered with status ", response.status, " and ", excerpt(body.substr(0, 100)),
        response.asked_wait > 0 ? concat(", asking to wait ", response.asked_wait, " s") : "");
  }

  std::shared_ptr<HttpEndpoint> endpoint_;
  HttpOptions options_;
  HttpClient http_;
};

/// `role` is "reward" or "tool". A tool may change something, so a call that was cut is not sent
/// again.
inline Service http_service(std::string_view role, const std::string& url,
                            const HttpOptions& options) {
  const std::string what = concat("the ", role, " endpoint");
  const ResolvedUrl address(url, what);
  require(is_valid_url(address.with_secrets()),
          "an endpoint's address must have the form http://HOST[:PORT]/PATH, or https://");
  check_timeout(options.timeout_seconds);
  check_at_least("connections", options.connections, 1);
  for (const std::string& header : options.headers) {
    require(header.find(':') != header.npos && header.find_first_of("\r\n") == header.npos,
            "each of headers must be one line of the form 'Name: value'");
  }
  const auto endpoint = std::make_shared<HttpEndpoint>(address, role == "reward");
  return {concat(what, ' ', address.shown()), options.connections,
          [=] { return std::make_unique<HttpConnection>(endpoint, options); }, address.secrets()};
}

}  // namespace detail
}  // namespace cohort
