// Cuts a template into tokens, with Jinja's options trim_blocks and lstrip_blocks on.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/jinja/value.hpp"

namespace cohort::detail::jinja {

struct Lexeme {
  enum Type : std::uint8_t { data, name, symbol, literal, end };

  Type type = end;
  std::string_view text{};  ///< As in the source. The marks of a tag, such as {%, are symbols.
  Value value{};            ///< A literal's.
  int line = 0;
};

/// A template as Jinja reads it: each line ends with LF, but for the last.
inline std::string with_plain_newlines(std::string_view source) {
  std::string plain;
  for (std::size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) {
      plain += source[at] == '\r' ? '\n' : source[at];
    }
  }
  plain.resize(plain.size() - (plain.ends_with('\n') ? 1 : 0));
  return plain;
}

class Lexer {
 public:
  /// `line` follows the reading, so that an error can name it.
  Lexer(std::string_view source, int& line) : source_(source), line_(line) {}

  std::vector<Lexeme> read() && {
    while (at_ < source_.size()) {
      std::size_t open = source_.find('{', at_);
      while (open != kNowhere && !is_among(open + 1, "{%#")) {
        open = source_.find('{', open + 1);
      }
      read_data(open);
      if (open == kNowhere) {
        break;
      }
      if (source_[open + 1] == '#') {
        read_comment();
      } else if (const std::size_t close =
                     source_[open + 1] == '%' ? after_word(open, "raw") : kNowhere;
                 close != kNowhere) {
        read_raw(close);
      } else {
        read_tag(source_.substr(open, 2));
      }
    }
    add(Lexeme::end, "");
    return std::move(lexemes_);
  }

 private:
  static constexpr std::string_view kDigits = "0123456789";

  bool is_among(std::size_t at, std::string_view letters) const {
    return at < source_.size() && letters.find(source_[at]) != kNowhere;
  }

  std::size_t after_white(std::size_t at) const {
    return source_.size() - trim_left(source_.substr(at), is_white).size();
  }

  std::size_t after_sign(std::size_t at) const { return at + (is_among(at, "+-") ? 1 : 0); }

  void move_to(std::size_t at) {
    line_ += static_cast<int>(std::count(source_.data() + at_, source_.data() + at, '\n'));
    at_ = at;
  }

  void add(Lexeme::Type type, std::string_view text, Value value = {}) {
    lexemes_.push_back({type, text, std::move(value), line_});
  }

  void take(Lexeme::Type type, std::size_t end, Value value = {}) {
    add(type, source_.substr(at_, end - at_), std::move(value));
    move_to(end);
  }

  // Reads up to the tag at `open`, and past that tag's opening.
  void read_data(std::size_t open) {
    std::string_view data = source_.substr(at_, open - at_);
    if (open != kNowhere && is_among(open + 2, "-")) {
      data = trim_right(data, is_white);
    } else if (open != kNowhere && source_[open + 1] != '{' && !is_among(open + 2, "+")) {
      const std::size_t last_line = data.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && after_white(at_ + last_line) == open) {
        data = data.substr(0, last_line);
      }
    }
    if (!data.empty()) {
      add(Lexeme::data, data);
    }
    move_to(open == kNowhere ? source_.size() : after_sign(open + 2));
  }

  // Moves past the closing mark at `close`, which may open with a sign, and what it trims.
  void close_tag(std::size_t close, bool trims_newline) {
    const std::size_t end = after_sign(close) + 2;
    const bool trims = trims_newline && source_[close] != '+' && is_among(end, "\n");
    move_to(source_[close] == '-' ? after_white(end) : end + (trims ? 1 : 0));
  }

  void read_comment() {
    const std::size_t close = source_.find("#}", at_);
    require(close != kNowhere, "a comment is not closed");
    close_tag(close > at_ && is_among(close - 1, "+-") ? close - 1 : close, true);
  }

  // Where the tag at `open` closes, if it holds only `word`.
  std::size_t after_word(std::size_t open, std::string_view word) const {
    const std::size_t begin = after_white(after_sign(open + 2));
    if (!source_.substr(begin).starts_with(word)) {
      return kNowhere;
    }
    const std::size_t close = after_white(begin + word.size());
    return source_.substr(after_sign(close)).starts_with("%}") ? close : kNowhere;
  }

  void read_raw(std::size_t close) {
    close_tag(close, false);
    std::size_t open = source_.find("{%", at_);
    while (open != kNowhere && after_word(open, "endraw") == kNowhere) {
      open = source_.find("{%", open + 2);
    }
    require(open != kNowhere, "'raw' is not closed");
    read_data(open);
    close_tag(after_word(open, "endraw"), true);
  }

  void read_tag(std::string_view opening) {
    const std::string_view closing = opening == "{%" ? "%}" : "}}";
    add(Lexeme::symbol, opening);
    for (int brackets = 0;;) {
      move_to(after_white(at_));
      require(at_ < source_.size(), "a tag is not closed by ", closing);
      const bool has_sign = is_among(at_, opening == "{%" ? "+-" : "-");
      if (brackets == 0 && source_.substr(at_ + (has_sign ? 1 : 0)).starts_with(closing)) {
        add(Lexeme::symbol, closing);
        return close_tag(at_, opening == "{%");
      }
      brackets += is_among(at_, "([{") ? 1 : is_among(at_, ")]}") ? -1 : 0;
      require(brackets >= 0, "unexpected '", source_[at_], "'");
      read_lexeme();
    }
  }

  void read_lexeme() {
    constexpr std::string_view kInNames =
        "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    const std::string_view two = source_.substr(at_, 2);
    if (is_among(at_, kDigits)) {
      read_number();
    } else if (is_among(at_, "'\"")) {
      read_string();
    } else if (is_among(at_, kInNames)) {
      take(Lexeme::name, std::min(source_.find_first_not_of(kInNames, at_), source_.size()));
    } else if (two == "//" || two == "**" || (is_among(at_, "=!<>") && is_among(at_ + 1, "="))) {
      take(Lexeme::symbol, at_ + 2);
    } else {
      require(is_among(at_, "+-*/%~()[]{}<>=.:|,"), "unexpected '",
              source_.substr(at_, character_at(source_, at_).size), "'");
      take(Lexeme::symbol, at_ + 1);
    }
  }

  std::size_t after_digits(std::size_t at) const {
    while (is_among(at, kDigits) || (is_among(at, "_") && is_among(at + 1, kDigits))) {
      ++at;
    }
    return at;
  }

  void read_number() {
    const std::size_t whole_end = after_digits(at_);
    std::size_t end = whole_end;
    if (source_[at_ - 1] != '.') {  // as in pairs.0.1
      end = is_among(end, ".") && is_among(end + 1, kDigits) ? after_digits(end + 1) : end;
      const std::size_t power = after_sign(end + 1);
      end = is_among(end, "eE") && is_among(power, kDigits) ? after_digits(power) : end;
    }
    std::string digits(source_.substr(at_, end - at_));
    std::erase(digits, '_');
    Value number = end == whole_end ? integer(0) : real(0);
    const char* last = digits.data() + digits.size();
    const std::errc error = end == whole_end ? std::from_chars(digits.data(), last, number.whole).ec
                                             : std::from_chars(digits.data(), last, number.real).ec;
    require(error == std::errc(), "a number takes more than 64 bits");
    take(Lexeme::literal, end, number);
  }

  void read_string() {
    std::string text;
    std::size_t at = at_ + 1;
    while (at < source_.size() && source_[at] != source_[at_]) {
      if (source_[at] == '\\' && at + 1 < source_.size()) {
        at = read_escape(at + 1, text);
      } else {
        text += source_[at++];
      }
    }
    require(at < source_.size(), "a string is not closed");
    take(Lexeme::literal, at + 1, string(text));
  }

  // Reads what follows a backslash, and returns where that ends.
  std::size_t read_escape(std::size_t at, std::string& text) const {
    const char letter = source_[at];
    if (const std::size_t plain = std::string_view("\\'\"abfnrtv\n").find(letter);
        plain != kNowhere) {
      text += std::string_view("\\'\"\a\b\f\n\r\t\v").substr(plain, 1);
      return at + 1;
    }
    const bool is_octal = is_among(at, "01234567");
    if (!is_octal && !is_among(at, "xuU")) {
      text += '\\';
      return at;
    }
    const std::size_t size = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    const std::string_view digits = source_.substr(is_octal ? at : at + 1, size);
    std::uint32_t code = 0;
    const char* end =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr;
    require((is_octal || std::cmp_equal(end - digits.data(), size)) && code <= 0x10FFFF &&
                (code < 0xD800 || code > 0xDFFF),
            "a string has a \\", letter, " that stands for no character");
    append_character(text, static_cast<std::int32_t>(code));
    return end - source_.data();
  }

  std::string_view source_;
  int& line_;
  std::size_t at_ = 0;
  std::vector<Lexeme> lexemes_;
};

}  // namespace cohort::detail::jinja
