// Declares Template, so that its code can be compiled once. Include template.hpp.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "cohort/text/jinja/budget.hpp"
#include "cohort/text/jinja/syntax.hpp"

namespace cohort::detail::jinja {

inline constexpr std::size_t kLargestTemplate = std::size_t{1} << 20;

/// Cheap to copy, and any number of threads may render one template at once.
class Template {
 public:
  /// Errors start with `name` and a line, which they count from `first_line`.
  Template(std::string_view source, std::string name, int first_line = 1);

  const std::string& name() const { return name_; }

  /// `date` is what `strftime_now` takes for today.
  Text render(const Contents& variables, std::string_view date, Limits limits = {}) const;

 private:
  std::string name_;
  std::shared_ptr<const Node> root_;
};

}  // namespace cohort::detail::jinja
