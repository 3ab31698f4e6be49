// One HTTP request at a time, over libcurl. Redirects are left to the caller.
#pragma once

#include <curl/curl.h>

#include <charconv>
#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"
#include "cohort/io/hub/options.hpp"
#include "cohort/sys/secrets.hpp"

namespace cohort::detail {

/// A count in decimal digits, or -1.
inline Index parse_count(std::string_view text) {
  Index count = -1;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, count).ptr == end && count >= 0 ? count : -1;
}

/// An address's scheme, host and port, in one spelling.
inline std::string origin_of(const std::string& url) {
  std::string origin = lower_ascii(url.substr(0, url.find_first_of("/?#", url.find("//") + 2)));
  if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80")) {
    origin.erase(origin.rfind(':'));
  }
  return origin;
}

struct HttpResponse {
  long status = 0;                               // 0 if no answer came
  std::map<std::string, std::string> headers{};  // names in lower case
  std::string redirect{};                        // an absolute URL
  std::string failure{};                         // why the exchange broke off, if it did
  bool sent = false;                             // whether the request got as far as the server

  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

/// Keeps connections open between requests. Proxies and certificates follow the environment.
class HttpSession {
 public:
  /// Takes each piece of a body whose status is 2xx. It may throw.
  using Sink = std::function<void(const HttpResponse&, std::string_view)>;

  HttpSession() : curl_(curl_easy_init(), curl_easy_cleanup) {
    if (!curl_) {
      fail<Error>("libcurl failed to start");
    }
    set(CURLOPT_USERAGENT, "cohort");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 10L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_BUFFERSIZE, 1L << 18);
    set(CURLOPT_HEADERFUNCTION, &on_header);
    set(CURLOPT_WRITEFUNCTION, &on_body);
    const std::string bundle =
        environment({"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"});
    if (!bundle.empty()) {
      set(CURLOPT_CAINFO, bundle.c_str());
    }
    if (const std::string folder = environment({"SSL_CERT_DIR"}); !folder.empty()) {
      set(CURLOPT_CAPATH, folder.c_str());
    }
  }

  /// A GET, or a HEAD if there is no sink. Each header is a line, "Name: value".
  HttpResponse request(const std::string& url, const std::vector<std::string>& headers,
                       const Sink& sink) {
    require(url.starts_with("https://") || url.starts_with("http://"), "cannot fetch '",
            hidden_url(url), "': an address must start with https:// or http://");
    std::unique_ptr<curl_slist, void (*)(curl_slist*)> lines(nullptr, curl_slist_free_all);
    for (const std::string& header : headers) {
      lines.reset(curl_slist_append(lines.release(), header.c_str()));
    }
    Exchange exchange{.curl = curl_.get(), .sink = &sink};
    const Index patience =
        parse_count(environment({sink ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT"}));
    set(CURLOPT_LOW_SPEED_TIME, patience > 0 ? static_cast<long>(patience) : 30L);
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_HTTPHEADER, lines.get());
    set(sink ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    set(CURLOPT_HEADERDATA, &exchange);
    set(CURLOPT_WRITEDATA, &exchange);
    const CURLcode code = curl_easy_perform(curl_.get());
    if (exchange.thrown) {
      std::rethrow_exception(exchange.thrown);
    }
    const char* redirect = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &redirect);
    exchange.response.redirect = redirect != nullptr ? redirect : "";
    exchange.response.failure = code != CURLE_OK ? curl_easy_strerror(code) : "";
    long sent_bytes = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_REQUEST_SIZE, &sent_bytes);
    exchange.response.sent = sent_bytes > 0;
    return exchange.response;
  }

 private:
  struct Exchange {
    CURL* curl = nullptr;
    const Sink* sink = nullptr;
    HttpResponse response{};
    std::exception_ptr thrown{};

    // An exception must not unwind through libcurl. Taking no bytes ends the transfer.
    template <class F>
    std::size_t guard(std::size_t bytes, F f) {
      try {
        f();
        return bytes;
      } catch (...) {
        thrown = std::current_exception();
        return 0;
      }
    }
  };

  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t bytes, void* context) {
    auto& exchange = *static_cast<Exchange*>(context);
    return exchange.guard(bytes, [&] {
      curl_easy_getinfo(exchange.curl, CURLINFO_RESPONSE_CODE, &exchange.response.status);
      const std::string line(data, bytes);
      if (const auto colon = line.find(':'); colon != std::string::npos) {
        exchange.response.headers[lower_ascii(line.substr(0, colon))] =
            trim_blanks(line.substr(colon + 1));
      }
    });
  }

  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t bytes, void* context) {
    auto& exchange = *static_cast<Exchange*>(context);
    return exchange.guard(bytes, [&] {
      if (exchange.response.status / 100 == 2) {
        (*exchange.sink)(exchange.response, {data, bytes});
      }
    });
  }

  std::unique_ptr<CURL, void (*)(CURL*)> curl_;
};

}  // namespace cohort::detail
