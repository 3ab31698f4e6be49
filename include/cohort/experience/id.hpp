// Where an experience comes from: its batch, task, run and step.
#pragma once

#include <compare>
#include <concepts>
#include <string>
#include <utility>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"

namespace cohort {

/// A whole number or a text. Numbers sort first, and 7 differs from "7".
class Label {
 public:
  Label() = default;
  template <std::integral Number>
  Label(Number number) : number_(static_cast<Index>(number)) {}
  Label(std::string text) : is_text_(true), text_(std::move(text)) {}
  Label(const char* text) : Label(std::string(text)) {}

  bool is_text() const { return is_text_; }

  /// The number. Throws if the label is a text.
  Index number() const {
    require(!is_text_, "the label \"", text_, "\" is a text, not a number");
    return number_;
  }

  /// The text, or the number's digits.
  std::string text() const { return is_text_ ? text_ : concat(number_); }

  auto operator<=>(const Label&) const = default;

 private:
  bool is_text_ = false;
  Index number_ = 0;
  std::string text_;
};

/// Ids sort by batch, then task, run and step.
struct ExperienceId {
  Label batch{};   ///< The round of sampling.
  Label task{};    ///< The problem. The rows of one batch and task are a group.
  Index run = 0;   ///< One attempt at the task.
  Index step = 0;  ///< One turn of the run.

  auto operator<=>(const ExperienceId&) const = default;
};

}  // namespace cohort
