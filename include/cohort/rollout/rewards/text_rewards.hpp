// Rewards for the text of a reply: its exact words, its layout, its length and its repetitions.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"
#include "cohort/core/spec.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/rewards/after_thinking.hpp"
#include "cohort/rollout/rewards/placeholder.hpp"
#include "cohort/text/full_width.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {
namespace detail {

/// The runs of `text` between white space.
inline std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!(text = trim_left(text, is_space)).empty()) {
    const std::string_view rest = trim_left(text, [](auto code) { return !is_space(code); });
    words.push_back(text.substr(0, text.size() - rest.size()));
    text = rest;
  }
  return words;
}

}  // namespace detail

/// 1 if all that follows the reply's thinking is the row's answer, apart from white space at its
/// ends, the width of digits and Unicode's canonical equivalence, and otherwise 0. A row whose
/// answer is a placeholder, such as n/a, has no reward.
struct ExactMatchReward {
  /// The row's field: a string, a number, a bool, or a list of these, any of which will do.
  std::string field = "answer";
  bool ignore_case = false;

  void fields(auto& visit) {
    visit("field", field);
    visit("ignore_case", ignore_case);
  }

  RewardResult operator()(const Json& row, std::string_view response) const {
    const Json answer = row.contains(field) ? row.at(field) : Json();
    const Json choices = answer.is_array() ? answer : Json::array({answer});
    const auto unusable = [](const Json& choice) {
      return choice.is_null() || choice.is_structured();
    };
    if (choices.empty() || std::any_of(choices.begin(), choices.end(), unusable)) {
      return {.failure = concat("the row's '", field, "' must be a string or a list of ",
                                "strings, not ", excerpt(answer))};
    }
    std::vector<std::string> texts;
    for (const Json& choice : choices) {
      texts.emplace_back(detail::after_thinking(detail::plain_text(choice)).value_or(""));
    }
    if (std::ranges::all_of(texts, detail::is_placeholder)) {
      return {.failure = concat("the row's '", field, "' is ", excerpt(answer),
                                ", which stands for no answer")};
    }
    const std::string given = canonical(detail::after_thinking(response).value_or(""));
    const auto matches = [&](const std::string& text) { return canonical(text) == given; };
    return {.value = !given.empty() && std::ranges::any_of(texts, matches) ? 1.0 : 0.0};
  }

 private:
  std::string canonical(std::string_view bytes) const {
    const std::string whole =
        detail::to_normal_form(detail::repair_utf8(detail::narrowed(bytes, '0', '9')));
    const std::string_view text = detail::trim(whole, detail::is_space);
    std::string result;
    for (std::size_t at = 0; at < text.size();) {
      const detail::Character letter = detail::character_at(text, at);
      detail::append_character(result, ignore_case ? utf8proc_tolower(letter.code) : letter.code);
      at += letter.size;
    }
    return result;
  }
};

/// 1 if the reply is <think>…</think><answer>…</answer>, or the like for other tags, and otherwise
/// 0. Each tag comes once and holds some text, and only white space lies outside them.
struct FormatReward {
  std::vector<std::string> tags = {"think", "answer"};

  void fields(auto& visit) { visit("tags", tags); }

  void check() const {
    require(!tags.empty(), "format: tags is empty; name at least one");
    for (const std::string& tag : tags) {
      require(!tag.empty() && tag.find_first_of("</>") == tag.npos, "format: the tag '", tag,
              "' must be a name without brackets, such as think");
    }
  }

  RewardResult operator()(const Json& /*row*/, std::string_view response) const {
    for (const std::string& tag : tags) {
      const std::string open = "<" + tag + ">";
      const std::string close = "</" + tag + ">";
      response = detail::trim_left(response, detail::is_space);
      const std::size_t end = response.find(close);
      if (!response.starts_with(open) || end == response.npos ||
          !is_content(response.substr(0, end).substr(open.size()))) {
        return {.value = 0.0};
      }
      response.remove_prefix(end + close.size());
    }
    return {.value = detail::trim_left(response, detail::is_space).empty() ? 1.0 : 0.0};
  }

 private:
  bool is_content(std::string_view text) const {
    const auto holds = [&](const std::string& tag) {
      return text.find("<" + tag + ">") != text.npos || text.find("</" + tag + ">") != text.npos;
    };
    return !detail::trim_left(text, detail::is_space).empty() && std::ranges::none_of(tags, holds);
  }
};

/// 1 for a length from `min` to `max`. Outside them it falls in a line to 0 over `fade` more units.
struct LengthReward {
  enum class Unit { characters, words };

  Index min = 0;
  Index max = 200;
  Index fade = 0;
  Unit unit = Unit::characters;

  friend Choices<Unit> choices_of(Unit) {
    return {{"characters", Unit::characters}, {"words", Unit::words}};
  }

  void fields(auto& visit) {
    visit("min", min);
    visit("max", max);
    visit("fade", fade);
    visit("unit", unit);
  }

  void check() const {
    require(0 <= min && min <= max, "length: min is ", min, " and max is ", max,
            "; they must satisfy 0 <= min <= max");
    detail::check_at_least("length: fade", fade, 0);
  }

  RewardResult operator()(const Json& /*row*/, std::string_view response) const {
    const auto opens_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    const Index length = unit == Unit::words ? std::ssize(detail::words_of(response))
                                             : std::ranges::count_if(response, opens_character);
    const Index outside = std::max(min - length, length - max);
    if (outside <= 0 || outside >= fade) {
      return {.value = outside <= 0 ? 1.0 : 0.0};
    }
    return {.value = 1 - static_cast<double>(outside) / static_cast<double>(fade)};
  }
};

/// A reward for each token, from -1 to 0 in all. Of the N runs of `words` words in the reply, each
/// that came before costs 1/N, which falls on the last byte of its last word.
struct RepetitionReward {
  Index words = 3;

  void fields(auto& visit) { visit("words", words); }

  void check() const { detail::check_at_least("repetition: words", words, 1); }

  RewardResult operator()(const Json& /*row*/, std::string_view response) const {
    check();
    const std::vector<std::string_view> all = detail::words_of(response);
    const Index runs = std::ssize(all) - words + 1;
    std::set<std::vector<std::string_view>> seen;
    std::vector<double> by_byte(response.size());
    double sum = 0;
    for (Index first = 0; first < runs; ++first) {
      if (!seen.emplace(all.begin() + first, all.begin() + first + words).second) {
        const double cost = -1 / static_cast<double>(runs);
        by_byte[&all[first + words - 1].back() - response.data()] = cost;
        sum += cost;
      }
    }
    return {.value = sum, .byte_rewards = std::move(by_byte)};
  }
};

}  // namespace cohort
