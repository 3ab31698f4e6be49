// A config.json. Whatever the decoder would compute wrongly is refused by name.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/json.hpp"

namespace cohort::detail {

/// What a multimodal model's folder has for its images and sound. A merged model needs them too.
inline constexpr const char* kProcessorFiles[] = {"processor_config.json",
                                                  "preprocessor_config.json"};

/// Refuses a field that is set to anything but one of `allowed`.
inline void allow_only(const Json& object, std::string_view key, std::string_view what,
                       const std::vector<Json>& allowed = {}) {
  const Json* value = find_field(object, key, what);
  if (value == nullptr || std::find(allowed.begin(), allowed.end(), *value) != allowed.end()) {
    return;
  }
  std::string choices;
  for (const Json& choice : allowed) {
    choices += concat(choices.empty() ? "; it must be " : " or ", excerpt(choice));
  }
  fail(what, ": ", key, " = ", excerpt(*value), " is not supported", choices);
}

/// The file, or an object in it, with its name for errors.
struct ConfigFile {
  Json json;
  std::string what;

  template <class T, class... Fallback>
  T get(std::string_view key, const Fallback&... fallback) const {
    return field<T>(json, key, what, fallback...);
  }

  bool has(std::string_view key) const { return find_field(json, key, what) != nullptr; }

  /// An object in this one, which is empty if it is not there.
  ConfigFile inner(std::string_view key) const {
    ConfigFile part{get<Json>(key, Json::object()), concat(what, ": ", key)};
    require(part.json.is_object(), part.what, " must be an object, not ", excerpt(part.json));
    return part;
  }

  /// Gives the keys that are absent the values that transformers assumes. A null stays.
  void assume(const Json& defaults) { json.insert(defaults.begin(), defaults.end()); }

  void allow(std::string_view key, const std::vector<Json>& allowed = {}) const {
    allow_only(json, key, what, allowed);
  }

  void allow_keys(const std::vector<std::string_view>& known) const {
    for (const auto& item : json.items()) {
      if (std::ranges::count(known, item.key()) == 0) {
        allow(item.key());
      }
    }
  }
};

}  // namespace cohort::detail
