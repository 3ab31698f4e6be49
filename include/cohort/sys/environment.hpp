// Reads environment variables.
#pragma once

#include <cstdlib>
#include <initializer_list>
#include <string>

namespace cohort::detail {

/// The first of these variables that is set and not empty, or else `fallback`.
inline std::string environment(std::initializer_list<const char*> names,
                               const std::string& fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') {
      return value;
    }
  }
  return fallback;
}

}  // namespace cohort::detail
