// A URL from a setting, made ready for use: `${NAME}` is filled in from the environment.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/ascii.hpp"
#include "cohort/core/error.hpp"
#include "cohort/sys/secrets.hpp"

namespace cohort::detail {

/// An address's scheme, host and port, in one spelling.
inline std::string origin_of(const std::string& url) {
  std::string origin = lower_ascii(url.substr(0, url.find_first_of("/?#", url.find("//") + 2)));
  if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80")) {
    origin.erase(origin.rfind(':'));
  }
  return origin;
}

/// Letters, digits, "-._~" and `also_plain` stay as they are.
inline std::string percent_encoded(std::string_view text, std::string_view also_plain = "") {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = kPlain.find(letter) != std::string_view::npos ||
                       also_plain.find(letter) != std::string_view::npos;
    encoded += plain ? concat(letter) : concat('%', hex(byte, 2, kCapitalHexDigits));
  }
  return encoded;
}

inline std::string percent_decoded(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    unsigned char byte = 0;
    const bool escape = text.size() >= 3 && text[0] == '%' &&
                        std::from_chars(&text[1], &text[2] + 1, byte, 16).ptr == &text[2] + 1;
    decoded += escape ? static_cast<char>(byte) : text[0];
    text.remove_prefix(escape ? 3 : 1);
  }
  return decoded;
}

/// Words that a message may not hold. A server's error page often repeats the URL.
class Secrets {
 public:
  /// A value as short as the 1 of "?v=1" keeps nothing secret, and would blot out other text.
  void add(std::string word) {
    constexpr std::size_t kShortest = 4;
    if (word.size() >= kShortest) {
      const auto place =
          std::ranges::lower_bound(words_, word.size(), std::greater(), &std::string::size);
      words_.insert(place, std::move(word));
    }
  }

  std::string hidden_in(std::string text) const {
    for (const std::string& word : words_) {
      for (std::size_t at = 0; (at = text.find(word, at)) != std::string::npos;) {
        text.replace(at, word.size(), kHiddenSecret);
        at += kHiddenSecret.size();
      }
    }
    return text;
  }

 private:
  std::vector<std::string> words_;  // longest first, as one may hold another
};

class ResolvedUrl {
 public:
  /// `what` opens the errors, as in "the reward endpoint".
  ResolvedUrl(std::string_view given, std::string_view what) : shown_(hidden_url(given)) {
    const std::string name = concat(what, ' ', shown_);
    require(given.find(kHiddenSecret) == std::string_view::npos, name,
            " was stored without its secrets; give the URL again, or write ${NAME} in it to take "
            "a secret from the environment");
    const UrlParts parts = UrlParts::of(given);
    // Where the host stands, a variable may bring a port, or be the whole URL.
    url_ = parts.scheme;
    append(parts.userinfo, "", name);
    append(parts.host, ":/?#[]@!$&'()*+,;=%", name);
    append(parts.path, "/", name);
    append(parts.query, "", name);
    for (const std::string_view secret : UrlParts::of(url_).secrets()) {
      secrets_.add(std::string(secret));
      secrets_.add(percent_decoded(secret));
    }
  }

  /// For the request alone.
  const std::string& with_secrets() const { return url_; }
  const std::string& shown() const { return shown_; }
  const Secrets& secrets() const { return secrets_; }

  /// With `path` after its own. Its query goes after any that `path` has.
  std::string with_secrets(std::string_view path) const {
    const UrlParts parts = UrlParts::of(url_);
    std::string address = concat(parts.scheme, parts.userinfo, parts.host, this->path(), path);
    if (!parts.query.empty()) {
      address += concat(path.find('?') == std::string::npos ? '?' : '&', parts.query.substr(1));
    }
    return address;
  }

  /// Its path, without a last slash.
  std::string_view path() const {
    const std::string_view path = UrlParts::of(url_).path;
    return path.substr(0, path.find_last_not_of('/') + 1);
  }

  /// From now on it has `path` after its own. It is shown as it was given.
  void extend(std::string_view path) { url_ = with_secrets(path); }

  /// Whether it names this machine, which no proxy could reach.
  bool is_loopback() const {
    const std::string_view host = UrlParts::of(url_).host;
    const std::string_view name = host.substr(0, host.find(':'));
    return name == "localhost" || name == "127.0.0.1" || host.starts_with("[::1]");
  }

 private:
  void append(std::string_view part, std::string_view also_plain, std::string_view name) {
    while (!part.empty()) {
      const std::size_t size = variable_size(part);
      if (size == 0) {
        url_ += part[0];
        part.remove_prefix(1);
        continue;
      }
      const std::string variable(part.substr(2, size - 3));
      const char* value = std::getenv(variable.c_str());
      if (value == nullptr || *value == '\0') {
        fail(name, " needs the environment variable ", variable, ", which is not set or is empty");
      }
      const std::string encoded = percent_encoded(value, also_plain);
      url_ += encoded;
      secrets_.add(value);
      secrets_.add(encoded);
      part.remove_prefix(size);
    }
  }

  std::string shown_;
  std::string url_;
  Secrets secrets_;
};

}  // namespace cohort::detail
