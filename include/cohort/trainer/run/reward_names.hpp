// Reads the names of rewards in the settings: their weights, and the Python files among them.
#pragma once

#include <charconv>
#include <filesystem>
#include <string>

#include "cohort/core/file.hpp"
#include "cohort/rollout/rewards/python_reward.hpp"

namespace cohort::detail {

/// Where NAME starts in "WEIGHT * NAME". It is 0 for a text of any other form.
inline std::size_t name_start(const std::string& text) {
  double weight = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), weight).ptr;
  const std::size_t star = text.find_first_not_of(' ', end - text.data());
  const std::size_t name = text.find_first_not_of(' ', star + 1);
  return end != text.data() && star != text.npos && text[star] == '*' && name != text.npos ? name
                                                                                           : 0;
}

/// The file of "FILE.py:FUNCTION", with or without a weight. It is empty unless there is one.
inline std::string python_file_of(const std::string& text) {
  const auto named = python_name(text.substr(name_start(text)));
  return named && is_there(named->file) ? named->file : "";
}

}  // namespace cohort::detail
