// Hides the passwords and keys in a URL, so that it may be stored and shown.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/ascii.hpp"

namespace cohort {

/// What stands for a secret. A URL that holds it is refused when it is used.
inline constexpr std::string_view kHiddenSecret = "[hidden]";

namespace detail {

inline bool is_http_address(std::string_view text) {
  return text.starts_with("http://") || text.starts_with("https://");
}

/// The size of the `${NAME}` that `text` starts with, or 0.
inline std::size_t variable_size(std::string_view text) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  if (!text.starts_with("${")) {
    return 0;
  }
  const std::size_t end = text.find_first_not_of(kLetters, 2);
  return end != std::string_view::npos && end > 2 && text[end] == '}' ? end + 1 : 0;
}

/// Views of a URL, each with its marks, so that together they are the whole.
struct UrlParts {
  std::string_view scheme{};    ///< "http://"
  std::string_view userinfo{};  ///< "user:password@"
  std::string_view host{};      ///< "host:80"
  std::string_view path{};      ///< "/score"
  std::string_view query{};     ///< "?key=value#fragment"

  /// Takes any text, since a mistyped URL holds secrets too.
  static UrlParts of(std::string_view url) {
    constexpr std::size_t kNone = std::string_view::npos;
    const auto take = [&](std::size_t size) {
      const std::string_view part = url.substr(0, size);
      url.remove_prefix(part.size());
      return part;
    };
    UrlParts parts;
    const std::size_t colon = url.find("://");
    parts.scheme = take(colon < url.find_first_of("/?#@") ? colon + 3 : 0);
    const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
    const bool cut_short = authority.find('@') == kNone && !is_host(authority);
    const std::size_t at = (cut_short ? url : authority).rfind('@');  // a password may hold a '/'
    parts.userinfo = take(at == kNone ? 0 : at + 1);
    parts.host = take(url.find_first_of("/?#"));
    parts.path = take(url.find_first_of("?#"));
    parts.query = url;
    return parts;
  }

  /// Views of the user, the password, the query's values and the fragment, in that order.
  std::vector<std::string_view> secrets() const {
    std::vector<std::string_view> found;
    if (!userinfo.empty()) {
      const std::string_view both = userinfo.substr(0, userinfo.size() - 1);
      const std::size_t colon = std::min(both.find(':'), both.size());
      const std::string_view password = both.substr(std::min(colon + 1, both.size()));
      // A user may be a token, but one whose password comes from the environment is only a name.
      if (password.empty() || variable_size(password) != password.size()) {
        found.push_back(both.substr(0, colon));
      }
      found.push_back(password);
    }
    for (std::string_view rest = query; !rest.empty();) {
      const bool fragment = rest.starts_with('#');
      const std::string_view item = rest.substr(1, rest.find_first_of(fragment ? "" : "&#", 1) - 1);
      const std::size_t equals = item.find('=');
      // An item with no value may be a key itself, in Base64 too.
      const bool named = !fragment && item.find_first_not_of('=', equals) != std::string_view::npos;
      found.push_back(named ? item.substr(equals + 1) : item);
      rest.remove_prefix(item.size() + 1);
    }
    return found;
  }

 private:
  static bool is_host(std::string_view text) {
    const std::size_t colon = text.rfind(':');
    if (colon == std::string_view::npos || text.ends_with(']')) {
      return true;
    }
    const std::string_view port = text.substr(colon + 1);
    return variable_size(port) > 0 ||
           (!port.empty() && port.find_first_not_of("0123456789") == std::string_view::npos);
  }
};

/// `without_secrets` for text that is meant as a URL, whatever its form.
inline std::string hidden_url(std::string_view url) {
  std::string shown;
  const char* done = url.data();
  for (std::string_view secret : UrlParts::of(url).secrets()) {
    shown.append(done, secret.data());
    done = secret.data() + secret.size();
    while (!secret.empty()) {
      const std::size_t variable = variable_size(secret);
      if (variable > 0) {
        shown += secret.substr(0, variable);
      } else if (!shown.ends_with(kHiddenSecret)) {
        shown += kHiddenSecret;
      }
      secret.remove_prefix(std::max<std::size_t>(variable, 1));
    }
  }
  return shown.append(done, url.data() + url.size());
}

/// The URL of "URL,key=value,…", which may hold commas itself.
inline std::string_view url_before_options(std::string_view text) {
  for (std::size_t at = 0; (at = text.find(',', at)) != std::string_view::npos; ++at) {
    const std::size_t end = text.find_first_not_of(" abcdefghijklmnopqrstuvwxyz_.", at + 1);
    if (end != std::string_view::npos && end > at + 1 && text[end] == '=') {
      return text.substr(0, at);
    }
  }
  return text;
}

}  // namespace detail

/// A setting such as "http://…", "0.5 * judge:https://…,model=…" or "mcp:https://…", with
/// `kHiddenSecret` for the URL's user, password, query values and fragment. `${NAME}` stays, as
/// does the user before a password that is one. Other settings are returned as they are, even
/// "exec:…" or "regex:…" with a URL inside.
inline std::string without_secrets(std::string_view text) {
  const std::string kind = detail::lower_ascii(text.substr(0, text.find(':')));
  const std::string_view rest = text.substr(std::min(kind.size() + 1, text.size()));
  const std::string_view url = detail::url_before_options(rest);
  const bool is_address = detail::is_http_address(detail::trim_blanks(url));
  const std::string_view name = detail::trim_blanks(kind);
  if ((name.ends_with("mcp") && is_address) ||
      (name.ends_with("judge") && (is_address || detail::variable_size(url) > 0))) {
    return std::string(text).replace(kind.size() + 1, url.size(), detail::hidden_url(url));
  }
  const bool is_url =
      kind.ends_with("http") || kind.ends_with("https") || detail::variable_size(text) > 0;
  return is_url ? detail::hidden_url(text) : std::string(text);
}

}  // namespace cohort
