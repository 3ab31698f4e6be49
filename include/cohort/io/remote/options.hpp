// Which server a RemoteSampler talks to, and how patiently.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"
#include "cohort/sys/url.hpp"

namespace cohort {

struct RemoteOptions {
  std::string kind{};   ///< "sglang", "vllm" or "llama.cpp"
  std::string url{};    ///< such as http://127.0.0.1:8000; ${NAME} is from the environment
  std::string model{};  ///< the server's name for the base model, needed if it has several
  std::string api_key{};

  /// Where adapters are written for the server, which must see it under the same path.
  std::filesystem::path folder{};

  Index connections = 64;        ///< the most samples under way at once
  double timeout_seconds = 600;  ///< for each attempt, and for loading an adapter
  Index retries = 5;             ///< after no answer, or status 408, 429 or 5xx
  double retry_seconds = 0.5;    ///< the first pause; it doubles, up to 64 times this

  /// vLLM was started with `--logprobs-mode processed_logprobs`.
  bool processed_logprobs = false;

  /// A request's adapter then stands for the snapshot last loaded, and is never read, so it may
  /// train on another thread. Otherwise an adapter that differs from that snapshot is refused.
  bool allow_stale = false;

  /// A token's text, needed for stop strings: `Tokenizer::bytes`, for one.
  std::function<std::string_view(Token)> token_bytes{};

  void check() const {
    require(kind == "sglang" || kind == "vllm" || kind == "llama.cpp", "engine: unknown kind '",
            kind, "'; choose from sglang, vllm, llama.cpp");
    const std::string address = detail::ResolvedUrl(url, "engine: url").with_secrets();
    require(detail::is_http_address(address) && address.find_first_of("# ") == std::string::npos,
            "engine: url must have the form http://HOST:PORT, or https://");
    require(
        api_key.empty() || detail::UrlParts::of(address).userinfo.empty(),
        "engine: url has a password and there is an API key, but only one can be sent; remove one");
    require(api_key.find_first_of("\r\n") == std::string::npos,
            "engine: the API key must be one line");
    detail::check_at_least("engine: connections", connections, 1);
    detail::check_at_least("engine: retries", retries, 0);
    require(timeout_seconds > 0 && timeout_seconds <= 1e6, "engine: timeout_seconds is ",
            timeout_seconds, "; it must be above 0 and at most 1000000");
    detail::check_range("engine: retry_seconds", retry_seconds, 0, 3600);
    require(!processed_logprobs || kind == "vllm", "engine: processed_logprobs is only for vllm");
  }
};

}  // namespace cohort
