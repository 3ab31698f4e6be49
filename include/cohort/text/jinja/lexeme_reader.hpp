// What the parsers share: looking at the next tokens, and making nodes at their line.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/jinja/lexer.hpp"
#include "cohort/text/jinja/syntax.hpp"

namespace cohort::detail::jinja {

class LexemeReader {
 public:
  /// `line` follows the reading, so that an error can name it.
  LexemeReader(std::vector<Lexeme> lexemes, int& line)
      : lexemes_(std::move(lexemes)), line_(line) {}

 protected:
  /// Counts a level of the parser's recursion while it lives.
  class Nesting {
   public:
    explicit Nesting(LexemeReader& reader) : depth_(reader.depth_) {
      constexpr int kDeepest = 200;  // a bracket takes three
      require(++depth_ <= kDeepest, "the template is nested too deeply");
    }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth_; }

   private:
    int& depth_;
  };

  const Lexeme& peek(std::size_t ahead = 0) const {
    return lexemes_[std::min(at_ + ahead, lexemes_.size() - 1)];
  }

  const Lexeme& next() {
    const Lexeme& lexeme = peek();
    line_ = lexeme.line;
    ++at_;
    return lexeme;
  }

  bool sees(std::string_view text, std::size_t ahead = 0) const {
    return peek(ahead).type != Lexeme::data && peek(ahead).text == text;
  }

  bool sees_any(std::initializer_list<std::string_view> texts, std::size_t ahead = 0) const {
    return std::any_of(texts.begin(), texts.end(), [&](auto text) { return sees(text, ahead); });
  }

  bool accept(std::string_view text) {
    const bool there = sees(text);
    if (there) {
      next();
    }
    return there;
  }

  [[noreturn]] void refuse(std::string_view wanted) {
    const Lexeme& found = next();
    fail("expected ", wanted, ", not ",
         found.type == Lexeme::end ? "the end of the template"
                                   : concat('\'', repair_utf8(found.text.substr(0, 40)), '\''));
  }

  void expect(std::string_view text) {
    if (!accept(text)) {
      refuse(concat('\'', text, '\''));
    }
  }

  std::string_view read_name() {
    if (peek().type != Lexeme::name) {
      refuse("a name");
    }
    return next().text;
  }

  /// Reads the comma before an item, or else the end of the list, which a comma may precede.
  bool has_item(bool first, std::string_view closing) {
    if (!first && !sees(closing)) {
      expect(",");
    }
    return !accept(closing);
  }

  Node node(Form form) const { return {form, line_}; }

  Node node(Form form, Node first) const {
    Node made = node(form);
    made.add(std::move(first));
    return made;
  }

  Node named(Form form, std::string_view name) const { return {form, line_, string(name)}; }

  Node named(Form form, std::string_view name, Node first) const {
    Node made = named(form, name);
    made.add(std::move(first));
    return made;
  }

  Node literal(Value value) const { return {Form::literal, line_, std::move(value)}; }

 private:
  std::vector<Lexeme> lexemes_;
  int& line_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace cohort::detail::jinja
