// Parses a template's text and statements. No statement reads another template.
#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "cohort/text/jinja/expression_parser.hpp"

namespace cohort::detail::jinja {

class Parser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Node parse() && { return body({}); }

 private:
  // Reads up to a tag that opens with one of `ends`, and stops before that word.
  Node body(std::initializer_list<std::string_view> ends) {
    const Nesting nesting(*this);
    Node all = node(Form::body);
    while (peek().type != Lexeme::end) {
      if (peek().type == Lexeme::data) {
        all.add(literal(string(next().text)));
      } else if (next().text == "{{") {
        all.add(parts(&Parser::expression));
        expect("}}");
      } else if (sees_any(ends)) {
        return all;
      } else {
        all.add(statement());
        expect("%}");
      }
    }
    if (ends.size() > 0) {
      refuse(concat('\'', *ends.begin(), '\''));
    }
    return all;
  }

  // The same, after the end of the tag that opens it.
  Node block(std::initializer_list<std::string_view> ends) {
    accept(":");
    expect("%}");
    return body(ends);
  }

  Node block_until(std::string_view end) {
    Node inner = block({end});
    next();
    return inner;
  }

  Node statement() {
    const std::string_view word = read_name();
    if (word == "if") {
      return branches();
    }
    if (word == "for") {
      return loop();
    }
    if (word == "set") {
      return assignment();
    }
    if (word == "macro") {
      return macro();
    }
    if (word == "generation") {
      return node(Form::scope, block_until("endgeneration"));
    }
    if (word == "filter") {
      return captured(filter(node(Form::capture)), "endfilter");
    }
    require(word == "break" || word == "continue", "the tag '", word.substr(0, 60), "' is ",
            word.starts_with("end") || word.starts_with("el") ? "out of place" : "not supported");
    require(loops_ > 0, "'", word, "' is outside a loop");
    return node(word == "break" ? Form::stop : Form::skip);
  }

  Node branches() {
    Node all = node(Form::branches);
    for (std::string_view word = "if"; word != "endif"; word = next().text) {
      all.add(word == "else" ? literal(boolean(true)) : parts(&Parser::operation));
      all.add(word == "else" ? block({"endif"}) : block({"endif", "elif", "else"}));
    }
    return all;
  }

  Node loop() {
    Node made = node(Form::loop, parts(&Parser::target));
    expect("in");
    made.add(parts(&Parser::operation));
    made.add(accept("if") ? expression() : literal(boolean(true)));
    ++loops_;
    made.add(block({"endfor", "else"}));
    --loops_;
    made.add(next().text == "else" ? block_until("endfor") : node(Form::body));
    return made;
  }

  Node assignment() {
    Node made = node(Form::assignment, parts(&Parser::target));
    made.add(accept("=") ? parts(&Parser::expression) : captured(node(Form::capture), "endset"));
    return made;
  }

  // `value` is a capture, perhaps inside a filter. More filters follow, and then its body.
  Node captured(Node value, std::string_view end) {
    while (accept("|")) {
      value = filter(std::move(value));
    }
    const int outer = std::exchange(loops_, 0);
    Node inner = block_until(end);
    loops_ = outer;
    return with_body(std::move(value), std::move(inner));
  }

  static Node with_body(Node value, Node inner) {
    if (value.form == Form::capture) {
      value.add(std::move(inner));
      return value;
    }
    std::vector<Node> old = std::exchange(value.parts, {});
    old[0] = with_body(std::move(old[0]), std::move(inner));
    for (Node& part : old) {  // again, so that the height is right
      value.add(std::move(part));
    }
    return value;
  }

  Node macro() {
    Node made = named(Form::macro, read_name());
    expect("(");
    for (bool first = true; has_item(first, ")"); first = false) {
      Node parameter = named(Form::named, read_name());
      if (accept("=")) {
        parameter.add(expression());
      }
      made.add(std::move(parameter));
    }
    made.add(captured(node(Form::capture), "endmacro"));
    return made;
  }

  int loops_ = 0;  // around this place, within its macro or captured block
};

}  // namespace cohort::detail::jinja
