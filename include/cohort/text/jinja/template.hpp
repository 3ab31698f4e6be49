// A Jinja template, which renders as in transformers' sandbox. docs/templates.md has the subset.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/text/jinja/evaluator.hpp"
#include "cohort/text/jinja/parser.hpp"

namespace cohort::detail::jinja {

inline constexpr std::size_t kLargestTemplate = std::size_t{1} << 20;

/// Cheap to copy, and any number of threads may render one template at once.
class Template {
 public:
  /// Errors start with `name` and a line, which they count from `first_line`.
  Template(std::string_view source, std::string name, int first_line = 1) : name_(std::move(name)) {
    require(source.size() <= kLargestTemplate, name_, " is larger than ", kLargestTemplate >> 20,
            " MB");
    require_utf8(source, name_);
    const std::string plain = with_plain_newlines(source);
    int line = first_line;
    root_ = with_place(
        [&] {
          return std::make_shared<const Node>(Parser(Lexer(plain, line).read(), line).parse());
        },
        name_, ", line ", line, ": ");
  }

  const std::string& name() const { return name_; }

  /// `date` is what `strftime_now` takes for today.
  Text render(const Contents& variables, std::string_view date, Limits limits = {}) const {
    int line = 1;
    return with_place([&] { return Evaluator(date, limits, line).render(*root_, variables); },
                      name_, ", line ", line, ": ");
  }

 private:
  std::string name_;
  std::shared_ptr<const Node> root_;
};

}  // namespace cohort::detail::jinja
