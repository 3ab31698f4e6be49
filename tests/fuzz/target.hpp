// A fuzz target takes any bytes. It may refuse them with an InputError, and all else is a fault.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cohort::fuzz {

struct Target {
  std::string_view name;
  void (*run)(std::string_view bytes);
  std::vector<std::string> (*seeds)();  ///< sound inputs, which `run` must accept
};

std::vector<Target> library_targets();
std::vector<Target> server_targets();

inline void expect(bool holds, const char* what) {
  if (!holds) {
    std::fprintf(stderr, "broken: %s\n", what);
    std::abort();
  }
}

/// Two inputs in one: what is before the first NUL, and what is after it.
inline std::pair<std::string_view, std::string_view> halves(std::string_view bytes) {
  const std::size_t cut = bytes.find('\0');
  return {bytes.substr(0, cut), cut == std::string_view::npos ? "" : bytes.substr(cut + 1)};
}

inline std::string joined(const std::string& first, const std::string& second) {
  return first + '\0' + second;
}

}  // namespace cohort::fuzz
