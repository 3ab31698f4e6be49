// Reads the names of rewards in the settings: their weights, and the files among them.
#pragma once

#include <charconv>
#include <filesystem>
#include <string>

#include "cohort/core/file.hpp"
#include "cohort/core/spec.hpp"
#include "cohort/rollout/rewards/python_reward.hpp"
#include "cohort/text/pattern.hpp"
#include "cohort/text/unicode.hpp"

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

/// The kind of a reward, such as "judge", with or without a weight.
inline std::string kind_of(const std::string& text) {
  return Spec(text.substr(name_start(text))).name();
}

/// The file of a json reward's schema or of a judge's rubric, as a view of `text`. It may be empty.
inline std::string_view reward_file_of(const std::string& text) {
  const std::string kind = kind_of(text);
  if ((kind != "json" && kind != "judge") || repair_utf8(text) != text) {
    return {};
  }
  const Pattern option(
      concat("[:,] *", kind == "json" ? "schema" : "rubric_file", " *= *([^,]*[^, ])"),
      "a file's option");
  Pattern::Search search(option);
  return search.find(text) ? *search.captured(1) : std::string_view();
}

}  // namespace cohort::detail
