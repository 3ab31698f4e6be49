// Defines how a Template is parsed and rendered. With COHORT_COMPILED, only cohort::compiled
// includes this.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/core/config.hpp"
#include "cohort/text/jinja/evaluator.hpp"
#include "cohort/text/jinja/interface.hpp"
#include "cohort/text/jinja/parser.hpp"

namespace cohort::detail::jinja {

// NOLINTBEGIN(misc-definitions-in-headers): see COHORT_DEFINITION
COHORT_DEFINITION Template::Template(std::string_view source, std::string name, int first_line)
    : name_(std::move(name)) {
  require(source.size() <= kLargestTemplate, name_, " is larger than ", kLargestTemplate >> 20,
          " MB");
  require_utf8(source, name_);
  const std::string plain = with_plain_newlines(source);
  int line = first_line;
  const auto parse = [&] { return Parser(Lexer(plain, line).read(), line).parse(); };
  root_ = std::make_shared<const Node>(with_place(parse, name_, ", line ", line, ": "));
}

COHORT_DEFINITION Text Template::render(const Contents& variables, std::string_view date,
                                        Limits limits) const {
  int line = 1;
  const auto run = [&] { return Evaluator(date, limits, line).render(*root_, variables); };
  return with_place(run, name_, ", line ", line, ": ");
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace cohort::detail::jinja
