// Gives one spelling to what LaTeX, Unicode and plain text write in several ways.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/rollout/maths/scan.hpp"
#include "cohort/text/full_width.hpp"

namespace cohort::detail::maths {

using Spelling = std::pair<std::string_view, std::string_view>;

// clang-format off
/// Whole commands.
inline constexpr Spelling kCommandSpellings[] = {
    {"\\dfrac", "\\frac"}, {"\\tfrac", "\\frac"}, {"\\cfrac", "\\frac"},
    {"\\nicefrac", "\\frac"}, {"\\sfrac", "\\frac"}, {"\\bar", "\\overline"},
    {"\\dbinom", "\\binom"}, {"\\tbinom", "\\binom"},
    {"\\fbox", "\\boxed"}, {"\\framebox", "\\boxed"},
    {"\\cdot", "\\times"}, {"\\ast", "\\times"}, {"\\div", "/"},
    {"\\cdots", "..."}, {"\\ldots", "..."}, {"\\dots", "..."},
    {"\\leq", "\\le"}, {"\\leqslant", "\\le"}, {"\\geq", "\\ge"}, {"\\geqslant", "\\ge"},
    {"\\lt", "<"}, {"\\gt", ">"}, {"\\neq", "\\ne"}, {"\\colon", ":"}, {"\\lor", " or "},
    {"\\lbrace", "\\{"}, {"\\rbrace", "\\}"}, {"\\lbrack", "["}, {"\\rbrack", "]"},
    {"\\vert", "|"}, {"\\lvert", "|"}, {"\\rvert", "|"}, {"\\mid", "|"},
    {"\\varnothing", "\\{\\}"}, {"\\emptyset", "\\{\\}"},
    {"\\varphi", "\\phi"}, {"\\varepsilon", "\\epsilon"}, {"\\%", "%"},
    // Sizes, styles and spacing.
    {"\\left", ""}, {"\\right", ""}, {"\\big", ""}, {"\\bigl", ""}, {"\\bigr", ""},
    {"\\Big", ""}, {"\\Bigl", ""}, {"\\Bigr", ""}, {"\\bigg", ""}, {"\\biggl", ""}, {"\\biggr", ""},
    {"\\small", ""}, {"\\large", ""}, {"\\Large", ""}, {"\\LARGE", ""}, {"\\huge", ""},
    {"\\displaystyle", ""}, {"\\textstyle", ""}, {"\\bf", ""}, {"\\rm", ""}, {"\\!", ""},
    {"\\,", " "}, {"\\;", " "}, {"\\:", " "}, {"\\ ", " "}, {"\\quad", " "}, {"\\qquad", " "},
    {"\\(", ""}, {"\\)", ""}, {"\\[", ""}, {"\\]", ""},
    {"\\$", ""}, {"\\euro", ""}, {"\\pounds", ""}, {"\\degree", " "}};

/// Anything else that does not open with a letter or a digit. The first that fits is taken.
inline constexpr Spelling kSignSpellings[] = {
    {"\\begin{pmatrix}", "\\matrix{"}, {"\\end{pmatrix}", "}"},
    {"\\begin{bmatrix}", "\\matrix{"}, {"\\end{bmatrix}", "}"},
    {"\\left.", ""}, {"\\right.", ""},
    {"^{\\circ}", " "}, {"^\\circ", " "}, {"°", " "},
    {"{,}", ","}, {",\\! ", ","}, {"<=", "\\le"}, {">=", "\\ge"}, {"+/-", "\\pm"},
    {"×", "\\times"}, {"·", "\\times"}, {"⋅", "\\times"}, {"÷", "/"}, {"⁄", "/"},
    {"−", "-"}, {"–", "-"}, {"—", " - "}, {"±", "\\pm"},
    {"≤", "\\le"}, {"≥", "\\ge"}, {"≠", "\\ne"}, {"≈", "\\approx"}, {"∈", "\\in"}, {"∪", "\\cup"},
    {"√", "\\sqrt"}, {"∛", "\\sqrt[3]"}, {"∞", "\\infty"}, {"∅", "\\{\\}"},
    {"π", "\\pi"}, {"α", "\\alpha"}, {"β", "\\beta"}, {"θ", "\\theta"},
    {"½", "\\frac12"}, {"⅓", "\\frac13"}, {"⅔", "\\frac23"}, {"¼", "\\frac14"}, {"¾", "\\frac34"},
    {"$", ""}, {"€", ""}, {"£", ""}, {"¥", ""}, {"￥", ""}, {"₹", ""},
    {"\r", ""}, {"\t", " "}, {"~", " "}, {"\u00A0", " "}, {"\u202F", " "}, {"\u3000", " "},
    {"’", "'"}, {"“", "\""}, {"”", "\""}, {"…", "..."}, {"。", ". "}, {"、", ", "}, {"或", " or "},
    {"答案是", " answer is "}, {"答案为", " answer is "}, {"答案", " answer"}};
// clang-format on

/// Rewrites a text in one pass.
class Speller {
 public:
  explicit Speller(std::string_view text) : rest_(text) {
    while (!rest_.empty()) {
      step();
    }
  }

  std::string result() && { return std::move(plain_); }

 private:
  /// A brace that is open.
  struct Group {
    std::string_view closer;  ///< What its closing brace is written as.
    std::size_t begin = 0;    ///< Of its content in `plain_`.
  };

  void step() {
    if (is_letter(rest_[0])) {
      word();
    } else if (is_digit(rest_[0])) {
      digits();
    } else if (rest_[0] == ' ' || !(emphasis() || superscript() || sign() || command())) {
      character();
    }
  }

  /// A space is kept once, and one is added where a command would run into a letter.
  void write(std::string_view text) {
    if (plain_.ends_with(' ')) {
      text = skip(text);
    }
    if (text.empty()) {
      return;
    }
    if (after_command_ && is_letter(text[0])) {
      plain_ += ' ';
    }
    plain_ += text;
    after_command_ = text[0] == '\\' && is_letter(text.back());
  }

  /// Plain text leaves out the backslash of pi, sqrt(2) and sin x.
  void word() {
    const auto end = std::ranges::find_if_not(rest_, is_letter);
    const std::string_view letters = rest_.substr(0, end - rest_.begin());
    rest_.remove_prefix(letters.size());
    const bool applied = starts_with_any(skip(rest_), "(_^0123456789xy");
    if (is_among(letters, "inf infinity")) {
      write("\\infty");
    } else if (is_among(letters, "pi sqrt") ||
               (applied && is_among(letters, "sin cos tan cot csc ln log exp"))) {
      write("\\" + lower_ascii(letters));
    } else {
      write(letters);
    }
  }

  /// A thin space may part thousands.
  void digits() {
    write(take_digits(rest_));
    std::string_view after = rest_;
    if ((take(after, "\\,") || take(after, "\u202F")) && has_digit(after.substr(0, 1))) {
      rest_ = after;
    }
  }

  /// Two stars are Markdown's bold, unless they are Python's power.
  bool emphasis() {
    if (!take(rest_, "**")) {
      return false;
    }
    const bool base = ends_with_any(plain_, "0123456789)") || trailing_word(tail()).size() == 1;
    write(base && starts_with_any(rest_, "0123456789(") ? "^" : "");
    return true;
  }

  std::string_view tail() const {
    return std::string_view(plain_).substr(plain_.size() - std::min<std::size_t>(plain_.size(), 2));
  }

  bool superscript() {
    static constexpr std::string_view kRaised[] = {"⁰", "¹", "²", "³", "⁴",
                                                   "⁵", "⁶", "⁷", "⁸", "⁹"};
    std::string power = take(rest_, "⁻") ? "-" : "";
    const auto take_raised = [&](std::string_view digit) { return take(rest_, digit); };
    for (const std::string_view* digit = nullptr;
         (digit = std::ranges::find_if(kRaised, take_raised)) != std::end(kRaised);) {
      power += static_cast<char>('0' + (digit - kRaised));
    }
    if (!power.empty()) {
      write(power.size() == 1 ? "^" + power : "^{" + power + "}");
    }
    return !power.empty();
  }

  /// Turns {1 \over 2} into {\frac{1}{2}}. A long first part is left, which bounds the copying.
  bool infix(std::string_view name) {
    if ((name != "\\over" && name != "\\choose") || groups_.empty() ||
        groups_.back().closer != "}" || plain_.size() - groups_.back().begin > kLongest) {
      return false;
    }
    plain_.insert(groups_.back().begin, name == "\\over" ? "\\frac{" : "\\binom{");
    groups_.back().closer = "}}";
    write("}{");
    return true;
  }

  bool sign() {
    for (const auto& [written, plain] : kSignSpellings) {
      if (written[0] == rest_[0] && take(rest_, written)) {
        write(plain);
        return true;
      }
    }
    return false;
  }

  bool command() {
    constexpr std::string_view kFonts =
        "text textbf textit textrm textsf texttt textnormal mbox hbox mathrm mathbf mathit mathsf "
        "boldsymbol bm operatorname emph underline";
    const std::string_view name = leading_command(rest_);
    if (name.empty()) {
      return false;
    }
    rest_.remove_prefix(name.size());
    if (infix(name)) {
      return true;
    }
    const bool has_setting = is_among(name.substr(1), "color textcolor hspace");
    if (has_setting) {
      constexpr std::size_t kLongestSetting = 40;
      rest_.remove_prefix(braced_length(rest_.substr(0, kLongestSetting)));
      write(" ");
    }
    if ((has_setting || is_among(name.substr(1), kFonts)) && skip(rest_).starts_with('{')) {
      rest_ = skip(rest_).substr(1);
      groups_.push_back({.closer = " "});
      write(" ");
      return true;
    }
    if (has_setting) {
      return true;
    }
    const auto* found = std::ranges::find(kCommandSpellings, name, &Spelling::first);
    const std::string_view plain = found == std::end(kCommandSpellings) ? name : found->second;
    write(plain);
    if (plain == "\\frac" || plain == "\\sqrt") {
      rest_ = skip(rest_);
    }
    return true;
  }

  void character() {
    std::string_view letter = rest_.substr(0, 1);
    rest_.remove_prefix(1);
    if (letter == "{") {
      groups_.push_back({.closer = "}", .begin = plain_.size() + 1});
    } else if (letter == "}" && !groups_.empty()) {
      letter = groups_.back().closer;
      groups_.pop_back();
    }
    write(letter);
  }

  std::string_view rest_;
  std::string plain_;
  std::vector<Group> groups_;
  bool after_command_ = false;
};

/// `text` in the one spelling that the rest of this folder reads. It has no currency or degree
/// signs, no dollars around formulas, no fonts such as \text{}, and no full-width characters.
inline std::string plain_maths(std::string_view text) {
  return Speller(narrowed(text)).result();
}

}  // namespace cohort::detail::maths
