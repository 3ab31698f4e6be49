// Requests to an HTTP endpoint, each a POST of one JSON object.
#pragma once

#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/service.hpp"

namespace cohort {

struct HttpOptions {
  /// For each whole exchange, from when a connection is free.
  double timeout_seconds = 60;
  /// The most requests under way at once. Further ones wait.
  Index connections = 4;
  /// Lines such as "Authorization: Bearer KEY".
  std::vector<std::string> headers{};
};

namespace detail {

inline bool is_http_address(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

struct HttpAddress {
  std::string url{};
  std::string shown{};  ///< without the password and the query, which may be secrets
  bool loopback = false;

  static HttpAddress of(const std::string& url) {
    const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl_url(), curl_url_cleanup);
    require(is_http_address(url) && curl_url_set(parts.get(), CURLUPART_URL, url.c_str(), 0) == 0,
            "an endpoint's address must have the form http://HOST[:PORT]/PATH, or https://");
    const auto get = [&](CURLUPart part) {
      char* text = nullptr;
      curl_url_get(parts.get(), part, &text, 0);
      const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
      return std::string(text != nullptr ? text : "");
    };
    for (const CURLUPart secret : {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY}) {
      curl_url_set(parts.get(), secret, nullptr, 0);
    }
    const std::string host = get(CURLUPART_HOST);
    return {url, get(CURLUPART_URL), host == "localhost" || host == "127.0.0.1" || host == "[::1]"};
  }
};

/// Stays open between requests. It follows no redirect, and uses the environment's proxy for any
/// host but this one.
class HttpConnection : public Connection {
 public:
  HttpConnection(const HttpAddress& address, const HttpOptions& options)
      : timeout_seconds_(options.timeout_seconds) {
    if (!curl_) {
      fail<Error>("could not be reached: libcurl failed to start");
    }
    std::vector<std::string> lines = {"Content-Type: application/json", "Expect:"};
    lines.insert(lines.end(), options.headers.begin(), options.headers.end());
    for (const std::string& line : lines) {
      headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
    }
    constexpr double kLongestMilliseconds = 2e9;
    const double milliseconds = std::min(std::ceil(timeout_seconds_ * 1000), kLongestMilliseconds);
    set(CURLOPT_URL, address.url.c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_USERAGENT, "cohort");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(milliseconds));
    set(CURLOPT_WRITEFUNCTION, &on_body);
    if (address.loopback) {
      set(CURLOPT_PROXY, "");
    }
  }

  std::string ask(const std::string& line) override {
    std::string body;
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(line.size()));
    set(CURLOPT_POSTFIELDS, line.data());
    set(CURLOPT_WRITEDATA, &body);
    const CURLcode code = curl_easy_perform(curl_.get());
    if (code == CURLE_OPERATION_TIMEDOUT) {
      fail<Error>("gave no answer within ", timeout_seconds_, " s");
    }
    if (code == CURLE_WRITE_ERROR) {
      fail<Error>("sent an answer of more than ", kLongestAnswer, " bytes");
    }
    if (code != CURLE_OK) {
      fail<Error>("gave no answer: ", curl_easy_strerror(code));
    }
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 != 2) {
      fail<Error>("answered with status ", status, " and ", excerpt(body.substr(0, 100)));
    }
    return body;
  }

 private:
  static constexpr std::size_t kLongestAnswer = std::size_t{1} << 24;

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

  double timeout_seconds_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

/// `role` is "reward" or "tool".
inline Service http_service(std::string_view role, const std::string& url,
                            const HttpOptions& options) {
  const HttpAddress address = HttpAddress::of(url);
  check_timeout(options.timeout_seconds);
  require(options.connections >= 1, "connections is ", options.connections,
          "; it must be at least 1");
  for (const std::string& header : options.headers) {
    require(header.find(':') != header.npos && header.find_first_of("\r\n") == header.npos,
            "each of headers must be one line of the form 'Name: value'");
  }
  return {concat("the ", role, " endpoint ", address.shown), options.connections,
          [=] { return std::make_unique<HttpConnection>(address, options); }};
}

}  // namespace detail
}  // namespace cohort
