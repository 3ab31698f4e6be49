// A parsed template.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "cohort/text/jinja/value.hpp"

namespace cohort::detail::jinja {

/// Each comment lists the node's parts.
enum class Form : std::uint8_t {
  // Expressions.
  literal,
  variable,
  list,         ///< items
  tuple,        ///< items
  dict,         ///< a key, its value, and so on
  attribute,    ///< object
  item,         ///< object, key
  slice,        ///< object, start, stop, step
  call,         ///< function, arguments
  filter,       ///< value, arguments
  test,         ///< value, arguments
  named,        ///< an argument's value; without a name it is a dict of arguments
  spread,       ///< a list of arguments
  negation,     ///< value
  both,         ///< left, right
  either,       ///< left, right
  arithmetic,   ///< left, right
  comparisons,  ///< value, and a `comparison` with each next one
  comparison,   ///< value
  choice,       ///< condition, value if true, value if false
  capture,      ///< body, whose output is the value

  // Statements. An expression in a body is printed.
  body,        ///< statements
  scope,       ///< body
  branches,    ///< a condition, its body, and so on
  loop,        ///< target, sequence, condition, body, body if there are no items
  assignment,  ///< target, value
  macro,       ///< a `named` for each parameter, with its default if it has one, and a capture
  stop,
  skip,
};

struct Node {
  Form form = Form::literal;
  int line = 0;
  Value value{};  ///< A literal, or else a name or an operator as a string.
  std::vector<Node> parts{};
  int height = 0;

  std::string_view name() const { return value.bytes(); }

  /// Running and destroying a tree recurse, so its height has a limit.
  void add(Node part) {
    constexpr int kHighest = 400;
    height = std::max(height, part.height + 1);
    require(height <= kHighest, "the template is nested more than ", kHighest, " levels deep");
    parts.push_back(std::move(part));
  }
};

}  // namespace cohort::detail::jinja
