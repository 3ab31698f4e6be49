// Requests to an HTTP endpoint, each a POST of one JSON object.
#pragma once

#include <curl/curl.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/services/service.hpp"
#include "cohort/sys/retry.hpp"
#include "cohort/sys/url.hpp"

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
  HttpConnection(std::shared_ptr<HttpEndpoint> endpoint, const HttpOptions& options)
      : endpoint_(std::move(endpoint)), timeout_seconds_(options.timeout_seconds) {
    if (!curl_) {
      fail<Error>("could not be reached: libcurl failed to start");
    }
    std::vector<std::string> lines = {"Content-Type: application/json", "Expect:"};
    lines.insert(lines.end(), options.headers.begin(), options.headers.end());
    for (const std::string& line : lines) {
      headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
    }
    set(CURLOPT_URL, endpoint_->url.with_secrets().c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_USERAGENT, "cohort");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_WRITEFUNCTION, &on_body);
    if (endpoint_->url.is_loopback()) {
      set(CURLOPT_PROXY, "");
    }
  }

  std::string ask(const std::string& line) override {
    const auto start = std::chrono::steady_clock::now();
    const auto seconds_left = [&] {
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
      return timeout_seconds_ - spent.count();
    };
    std::string earlier;
    for (Index tries = 1;; ++tries) {
      Attempt attempt = post(line, seconds_left());
      if (attempt.code == CURLE_OK && attempt.status / 100 == 2) {
        return std::move(attempt.body);
      }
      // Pauses shrink towards the end, so that the last try comes just before the time-out.
      const double left = seconds_left();
      const double backoff = std::min(backoff_seconds(kFirstPause, tries), left / 2);
      const double pause = std::max({backoff, attempt.asked_wait, kFirstPause});
      if (may_pass(attempt) && pause + kFirstPause <= left) {
        earlier = ", and before that " + cause_of(attempt);
        std::this_thread::sleep_for(std::chrono::duration<double>(pause));
        continue;
      }
      if (attempt.code != CURLE_OK && may_pass(attempt)) {
        endpoint_->reached = false;
      }
      fail<Error>(cause_of(attempt), attempt.code == CURLE_OPERATION_TIMEDOUT ? earlier : "", " (",
                  tries, tries == 1 ? " try)" : " tries)");
    }
  }

 private:
  static constexpr std::size_t kLongestAnswer = std::size_t{1} << 24;
  static constexpr double kFirstPause = 0.1;

  struct Attempt {
    CURLcode code = CURLE_OK;
    long status = 0;
    double asked_wait = 0;  // in seconds, by Retry-After
    std::string body{};
  };

  Attempt post(const std::string& line, double seconds) {
    constexpr double kLongestMilliseconds = 2e9;
    const double milliseconds = std::clamp(std::ceil(seconds * 1000), 1.0, kLongestMilliseconds);
    Attempt attempt;
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(milliseconds));
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(line.size()));
    set(CURLOPT_POSTFIELDS, line.data());
    set(CURLOPT_WRITEDATA, &attempt.body);
    attempt.code = curl_easy_perform(curl_.get());
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &attempt.status);
    curl_off_t asked_wait = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &asked_wait);
    attempt.asked_wait = static_cast<double>(asked_wait);
    if (attempt.status != 0) {
      endpoint_->reached = true;
    }
    return attempt;
  }

  bool may_pass(const Attempt& attempt) const {
    switch (attempt.code) {
      case CURLE_OK:
        return is_passing_status(attempt.status);
      case CURLE_COULDNT_RESOLVE_HOST:
      case CURLE_COULDNT_CONNECT:
      case CURLE_SSL_CONNECT_ERROR:
        return endpoint_->reached;
      case CURLE_SEND_ERROR:
      case CURLE_RECV_ERROR:
      case CURLE_GOT_NOTHING:
      case CURLE_PARTIAL_FILE:
      case CURLE_HTTP2:
      case CURLE_HTTP2_STREAM:
        return endpoint_->reached && endpoint_->repeatable;
      default:
        return false;
    }
  }

  std::string cause_of(const Attempt& attempt) const {
    if (attempt.code == CURLE_OPERATION_TIMEDOUT) {
      return concat("gave no answer within ", timeout_seconds_, " s");
    }
    if (attempt.code == CURLE_WRITE_ERROR) {
      return concat("sent an answer of more than ", kLongestAnswer, " bytes");
    }
    if (attempt.code != CURLE_OK) {
      return concat("gave no answer: ", curl_easy_strerror(attempt.code));
    }
    const std::string body = endpoint_->url.secrets().hidden_in(attempt.body);
    return concat(
        "answered with status ", attempt.status, " and ", excerpt(body.substr(0, 100)),
        attempt.asked_wait > 0 ? concat(", asking to wait ", attempt.asked_wait, " s") : "");
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  // Taking no bytes ends the transfer. An exception must not unwind through libcurl.
  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t bytes, void* context) {
    try {
      const std::string& body = static_cast<std::string*>(context)->append(data, bytes);
      return body.size() <= kLongestAnswer ? bytes : 0;
    } catch (const std::bad_alloc&) {
      return 0;
    }
  }

  std::shared_ptr<HttpEndpoint> endpoint_;
  double timeout_seconds_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

/// `role` is "reward" or "tool". A tool may change something, so a call that was cut is not sent
/// again.
inline Service http_service(std::string_view role, const std::string& url,
                            const HttpOptions& options) {
  const std::string what = concat("the ", role, " endpoint");
  const ResolvedUrl address(url, what);
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl_url(), curl_url_cleanup);
  require(is_http_address(address.with_secrets()) &&
              curl_url_set(parts.get(), CURLUPART_URL, address.with_secrets().c_str(), 0) == 0,
          "an endpoint's address must have the form http://HOST[:PORT]/PATH, or https://");
  check_timeout(options.timeout_seconds);
  require(options.connections >= 1, "connections is ", options.connections,
          "; it must be at least 1");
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
