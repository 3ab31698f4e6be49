// Reads the near-JSON in which models write arguments, by rewriting it as JSON.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/json.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// Every dialect takes True, False and None, which templates print for JSON's words.
struct JsonDialect {
  bool unquoted_keys = false;
  std::vector<std::vector<std::string>> string_marks{};  ///< Pairs around strings without escapes.
  bool python = false;                                   ///< Strings may be in single quotes.

  /// The text is calls such as f(a=1), which give [{"name": "f", "arguments": {"a": 1}}]. They may
  /// be in brackets, and have commas between them.
  bool calls = false;
};

class DialectReader {
 public:
  static OrderedJson read(std::string_view text, const JsonDialect& dialect) {
    DialectReader reader(trim(text, is_space), dialect);
    const bool bare = dialect.calls && !reader.rest_.starts_with('[');
    while (!reader.rest_.empty()) {
      reader.step();
      reader.rest_ = trim_left(reader.rest_, is_space);
    }
    return parse_json<OrderedJson>(bare ? concat('[', reader.json_, ']') : reader.json_,
                                   "the tool call");
  }

 private:
  static constexpr std::string_view kPunctuation = "{}[](),:='\"";

  DialectReader(std::string_view text, const JsonDialect& dialect)
      : rest_(text), dialect_(dialect) {}

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  static std::string quoted(std::string_view text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  void step() {
    for (const std::vector<std::string>& marks : dialect_.string_marks) {
      if (rest_.starts_with(marks[0])) {
        take(marks[0].size());
        const std::size_t end = rest_.find(marks[1]);
        require(end != rest_.npos, "the tool call has a string that is not closed");
        json_ += quoted(take(end));
        take(marks[1].size());
        return;
      }
    }
    if (rest_[0] == '"' || (rest_[0] == '\'' && dialect_.python)) {
      copy_string();
    } else if (rest_[0] == ')' && in_call_) {
      take(1);
      json_ += "}}";
      in_call_ = false;
    } else if (kPunctuation.find(rest_[0]) != kPunctuation.npos) {
      json_ += take(1);
    } else {
      copy_word();
    }
  }

  void copy_string() {
    const std::string_view quote = take(1);
    json_ += '"';
    while (!rest_.starts_with(quote)) {
      require(!rest_.empty(), "the tool call has a string that is not closed");
      const std::string_view letter = take(rest_[0] == '\\' ? 2 : 1);
      if (dialect_.python && (letter == "\"" || static_cast<unsigned char>(letter[0]) < ' ')) {
        const std::string escaped = quoted(letter);
        json_.append(escaped, 1, escaped.size() - 2);
      } else {
        json_ += dialect_.python && letter == "\\'" ? "'" : letter;
      }
    }
    take(1);
    json_ += '"';
  }

  void copy_word() {
    const std::string_view word = trim(take(rest_.find_first_of(kPunctuation)), is_space);
    if (dialect_.calls && !in_call_ && rest_.starts_with('(')) {
      take(1);
      json_ +=
          concat(json_.ends_with('}') ? "," : "", R"({"name":)", quoted(word), R"(,"arguments":{)");
      in_call_ = true;
    } else if (in_call_ ? rest_.starts_with('=')
                        : dialect_.unquoted_keys && rest_.starts_with(':')) {
      take(1);
      json_ += quoted(word) + ':';
    } else {
      json_ += word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
    }
  }

  std::string_view rest_;
  const JsonDialect& dialect_;
  std::string json_;
  bool in_call_ = false;
};

}  // namespace cohort::detail
