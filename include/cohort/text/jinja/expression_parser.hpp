// Parses Jinja's expressions, from the loosest operator down to the tightest.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/jinja/lexeme_reader.hpp"

namespace cohort::detail::jinja {

class ExpressionParser : public LexemeReader {
 public:
  using LexemeReader::LexemeReader;

  Node expression() {
    const Nesting nesting(*this);
    Node value = operation();
    while (accept("if")) {
      Node choice = node(Form::choice, operation());
      choice.add(std::move(value));
      choice.add(accept("else") ? expression() : literal({}));
      value = std::move(choice);
    }
    return value;
  }

  /// An expression without an `if`.
  Node operation() { return logical(Form::either); }

  /// One `part`, or a tuple of them if there is a comma.
  Node parts(Node (ExpressionParser::*part)()) {
    Node first = (this->*part)();
    if (!sees(",")) {
      return first;
    }
    Node tuple = node(Form::tuple, std::move(first));
    while (accept(",") && !sees_any({")", "%}", "}}"})) {
      tuple.add((this->*part)());
    }
    return tuple;
  }

  /// What can be assigned to: a name, a namespace's attribute, or a tuple of them.
  Node target() {
    const Nesting nesting(*this);
    if (accept("(")) {
      return closed(parts(&ExpressionParser::target), ")");
    }
    Node variable = named(Form::variable, read_name());
    return accept(".") ? named(Form::attribute, read_name(), std::move(variable)) : variable;
  }

  /// A filter's name and its arguments.
  Node filter(Node value) {
    Node call = named(Form::filter, read_name(), std::move(value));
    return accept("(") ? with_arguments(std::move(call)) : call;
  }

 private:
  Node closed(Node inner, std::string_view closing) {
    expect(closing);
    return inner;
  }

  Node logical(Form form) {
    const auto operand = [&] { return form == Form::either ? logical(Form::both) : negation(); };
    Node left = operand();
    while (accept(form == Form::either ? "or" : "and")) {
      left = node(form, std::move(left));
      left.add(operand());
    }
    return left;
  }

  Node negation() {
    const Nesting nesting(*this);
    return accept("not") ? node(Form::negation, negation()) : comparisons();
  }

  Node comparisons() {
    Node chain = node(Form::comparisons, arithmetic(0));
    while (sees_any({"==", "!=", "<", "<=", ">", ">=", "in"}) || (sees("not") && sees("in", 1))) {
      const bool negated = accept("not");
      const std::string_view symbol = next().text;
      chain.add(named(Form::comparison, negated ? "not in" : symbol, arithmetic(0)));
    }
    return std::move(chain.parts.size() > 1 ? chain : chain.parts[0]);
  }

  Node arithmetic(int level) {
    const auto operand = [&] {
      return level < 3 ? arithmetic(level + 1) : filtered(signed_value());
    };
    Node left = operand();
    while (level == 0   ? sees_any({"+", "-"})
           : level == 1 ? sees("~")
           : level == 2 ? sees_any({"*", "/", "//", "%"})
                        : sees("**")) {
      left = named(Form::arithmetic, next().text, std::move(left));
      left.add(operand());
    }
    return left;
  }

  Node signed_value() {
    const Nesting nesting(*this);
    if (!sees_any({"+", "-"})) {
      return with_postfixes(primary());
    }
    Node sum = named(Form::arithmetic, next().text, literal(integer(0)));
    sum.add(signed_value());
    return sum;
  }

  Node filtered(Node value) {
    while (sees_any({"|", "is"})) {
      value = next().text == "|" ? filter(std::move(value)) : test(std::move(value));
    }
    return value;
  }

  Node test(Node value) {
    const bool negated = accept("not");
    Node call = named(Form::test, read_name(), std::move(value));
    if (accept("(")) {
      call = with_arguments(std::move(call));
    } else if (peek().type == Lexeme::symbol ? sees_any({"[", "{"})
                                             : !sees_any({"else", "or", "and"})) {
      call.add(with_postfixes(primary()));
    }
    return negated ? node(Form::negation, std::move(call)) : call;
  }

  Node with_postfixes(Node value) {
    while (sees_any({".", "[", "("})) {
      const std::string_view mark = next().text;
      if (mark == "(") {
        value = with_arguments(node(Form::call, std::move(value)));
      } else if (mark == "[") {
        value = closed(subscript(std::move(value)), "]");
      } else if (peek().value.is(Kind::integer)) {
        value = node(Form::item, std::move(value));
        value.add(literal(next().value));
      } else {
        value = named(Form::attribute, read_name(), std::move(value));
      }
    }
    return value;
  }

  Node subscript(Node value) {
    Node access = node(Form::item, std::move(value));
    access.add(sees(":") ? literal(none()) : expression());
    if (sees(":")) {
      access.form = Form::slice;
      while (access.parts.size() < 4) {
        access.add(accept(":") && !sees_any({":", "]"}) ? expression() : literal(none()));
      }
    }
    return access;
  }

  Node with_arguments(Node call) {
    for (bool first = true; has_item(first, ")"); first = false) {
      if (accept("*")) {
        call.add(node(Form::spread, expression()));
      } else if (accept("**")) {
        call.add(named(Form::named, "", expression()));
      } else if (sees("=", 1)) {
        const std::string_view name = read_name();
        expect("=");
        call.add(named(Form::named, name, expression()));
      } else {
        call.add(expression());
      }
    }
    return call;
  }

  Node primary() {
    if (peek().type == Lexeme::literal) {
      return constant();
    }
    if (sees_any({"true", "True", "false", "False", "none", "None"})) {
      const std::string_view word = next().text;
      return literal(word.ends_with("one") ? none() : boolean(word.ends_with("rue")));
    }
    if (peek().type == Lexeme::name) {
      return named(Form::variable, next().text);
    }
    if (accept("(")) {
      return closed(sees(")") ? node(Form::tuple) : parts(&ExpressionParser::expression), ")");
    }
    if (!sees_any({"[", "{"})) {
      refuse("a value");
    }
    Node all = node(next().text == "[" ? Form::list : Form::dict);
    for (bool first = true; has_item(first, all.form == Form::list ? "]" : "}"); first = false) {
      if (all.form == Form::dict) {
        all.add(closed(expression(), ":"));
      }
      all.add(expression());
    }
    return all;
  }

  // Strings side by side are one.
  Node constant() {
    if (!peek().value.is(Kind::string)) {
      return literal(next().value);
    }
    Text text;
    while (peek().value.is(Kind::string)) {
      text.add(next().value.text());
    }
    return literal(string(std::move(text)));
  }
};

}  // namespace cohort::detail::jinja
