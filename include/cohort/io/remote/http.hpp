// Many JSON requests to one server at once, all on the caller's thread.
#pragma once

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "cohort/io/remote/options.hpp"
#include "cohort/sys/retry.hpp"
#include "cohort/sys/url.hpp"
#include "cohort/text/json.hpp"

namespace cohort::detail {

struct RemoteCall {
  std::string path{};
  Json body{};  // null for a GET
};

struct RemoteReply {
  long status = 0;  // 0 if no whole answer came, and then `body` says why
  std::string body{};

  bool ok() const { return status / 100 == 2; }
  bool may_pass() const { return status == 0 || is_passing_status(status); }
  bool says(std::string_view words) const { return body.find(words) != std::string::npos; }

  std::string failure() const {
    constexpr std::size_t kLongest = 300;
    std::string text = body.substr(0, kLongest);
    std::ranges::replace_if(
        text, [](unsigned char letter) { return letter > '~'; }, '?');
    return status == 0 ? text : concat("status ", status, ", ", text);
  }
};

/// Follows no redirect, and uses the environment's proxy for any host but this one.
class RemoteHttp {
 public:
  explicit RemoteHttp(const RemoteOptions& options) : url_(options.url, "engine: url") {
    if (!multi_) {
      fail<Error>("libcurl failed to start");
    }
    add_header("Content-Type: application/json");
    add_header("Expect:");
    if (!options.api_key.empty()) {
      add_header("Authorization: Bearer " + options.api_key);
    }
  }

  const Secrets& secrets() const { return url_.secrets(); }
  Index under_way() const { return std::ssize(transfers_); }

  void start(Index key, const RemoteCall& call, double timeout_seconds) {
    Transfer& transfer = transfers_[key];
    transfer.curl = {curl_easy_init(), {multi_.get()}};
    transfer.timeout_seconds = timeout_seconds;
    const auto set = [&](CURLoption option, auto value) {
      curl_easy_setopt(transfer.curl.get(), option, value);
    };
    set(CURLOPT_URL, address_of(call.path).c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    set(CURLOPT_USERAGENT, "cohort");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(std::ceil(timeout_seconds * 1000)));
    set(CURLOPT_WRITEFUNCTION, &on_body);
    set(CURLOPT_WRITEDATA, &transfer.answer);
    // llama-server ties up a thread for each idle connection, and leaves new ones waiting.
    set(CURLOPT_FORBID_REUSE, 1L);
    if (url_.is_loopback()) {
      set(CURLOPT_PROXY, "");
    }
    if (!call.body.is_null()) {
      set(CURLOPT_COPYPOSTFIELDS,
          call.body.dump(-1, ' ', true, Json::error_handler_t::replace).c_str());
    }
    if (curl_multi_add_handle(multi_.get(), transfer.curl.get()) != CURLM_OK) {
      transfers_.erase(key);
      fail<Error>("libcurl failed to start a request");
    }
  }

  /// Closes the connection, which tells the server to stop.
  void abandon(Index key) { transfers_.erase(key); }

  /// A request that has ended, with its key. It waits for one no longer than `patience`.
  std::optional<std::pair<Index, RemoteReply>> next(std::chrono::milliseconds patience) {
    int count = 0;
    curl_multi_perform(multi_.get(), &count);
    const CURLMsg* message = curl_multi_info_read(multi_.get(), &count);
    if (message == nullptr) {
      curl_multi_poll(multi_.get(), nullptr, 0, static_cast<int>(patience.count()), nullptr);
      return std::nullopt;
    }
    auto ended = transfers_.extract(std::ranges::find(
        transfers_, message->easy_handle, [](const auto& one) { return one.second.curl.get(); }));
    RemoteReply reply;
    if (message->data.result == CURLE_OK) {
      curl_easy_getinfo(message->easy_handle, CURLINFO_RESPONSE_CODE, &reply.status);
      reply.body = std::move(ended.mapped().answer);
    } else if (message->data.result == CURLE_OPERATION_TIMEDOUT) {
      reply.body = concat("no answer within ", ended.mapped().timeout_seconds, " s");
    } else {
      reply.body = curl_easy_strerror(message->data.result);
    }
    return std::pair(ended.key(), std::move(reply));
  }

 private:
  struct Detach {
    CURLM* multi;

    void operator()(CURL* curl) const {
      curl_multi_remove_handle(multi, curl);
      curl_easy_cleanup(curl);
    }
  };

  struct Transfer {
    std::string answer{};
    double timeout_seconds = 0;
    std::unique_ptr<CURL, Detach> curl{nullptr, Detach{nullptr}};
  };

  void add_header(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  /// The URL's own query goes after the path, and after any query that the path has.
  std::string address_of(const std::string& path) const {
    const UrlParts parts = UrlParts::of(url_.with_secrets());
    const std::string_view folder = parts.path.substr(0, parts.path.find_last_not_of('/') + 1);
    std::string address = concat(parts.scheme, parts.userinfo, parts.host, folder, path);
    if (!parts.query.empty()) {
      address += concat(path.find('?') == std::string::npos ? '?' : '&', parts.query.substr(1));
    }
    return address;
  }

  // Taking no bytes ends the transfer. An exception must not unwind through libcurl.
  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t bytes, void* answer) {
    constexpr std::size_t kLongest = std::size_t{1} << 28;
    try {
      return static_cast<std::string*>(answer)->append(data, bytes).size() <= kLongest ? bytes : 0;
    } catch (const std::bad_alloc&) {
      return 0;
    }
  }

  ResolvedUrl url_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{curl_multi_init(), curl_multi_cleanup};
  std::map<Index, Transfer> transfers_;  // last, so that they end first
};

}  // namespace cohort::detail
