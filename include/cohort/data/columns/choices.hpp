// Lists a question's choices below it, and turns an answer that counts them into its letter.
#pragma once

#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/data/columns/passage.hpp"

namespace cohort::detail {

struct Choice {
  std::string label;
  std::string text;
};

struct QuestionChoices {
  std::vector<Cell> cells{};
  std::vector<Choice> list{};
  bool holds_numbers = false;

  void add(const OrderedJson& value, std::string label = "") {
    std::string text = plain_text(value);
    holds_numbers |= value.is_number();
    if (label.empty()) {
      label =
          list.size() < 26 ? concat(static_cast<char>('A' + list.size())) : concat(list.size() + 1);
    }
    list.push_back({std::move(label), std::move(text)});
  }

  /// AQuA's each start with their own, as in "A)21".
  void drop_labels_from_texts() {
    const auto labelled = [](const Choice& choice) {
      return std::ranges::any_of(Names{")", ". ", ": "}, [&](std::string_view mark) {
        return choice.text.starts_with(concat(choice.label, mark));
      });
    };
    if (std::ranges::all_of(list, labelled)) {
      for (Choice& choice : list) {
        choice.text = std::string(
            trim_left(std::string_view(choice.text).substr(choice.label.size() + 1), is_space));
      }
    }
  }
};

/// A list of texts (MMLU), lists of labels and texts (ARC), a list of objects that have both, or an
/// object from label to text (MedQA). It is empty for any other value.
inline QuestionChoices choices_in(const Cell& cell, const OrderedJson& value) {
  QuestionChoices choices{{cell}};
  const bool parallel = value.contains("text") && value.contains("label") &&
                        value["text"].is_array() && value["label"].is_array() &&
                        value["text"].size() == value["label"].size();
  const OrderedJson& items = parallel ? value["text"] : value;
  for (auto item = items.begin(); items.is_structured() && item != items.end(); ++item) {
    if (item->contains("text") && item->contains("label")) {
      choices.add(item->at("text"), plain_text(item->at("label")));
    } else if (item->contains("key") && item->contains("value")) {
      choices.add(item->at("value"), plain_text(item->at("key")));
    } else if (item->is_structured() || (items.is_object() && item.key().size() > 2)) {
      return {{cell}};
    } else if (!item->is_null()) {
      choices.add(*item, parallel            ? plain_text(value["label"][item - items.begin()])
                         : items.is_object() ? item.key()
                                             : "");
    }
  }
  return choices;
}

/// A column for each: A, B, C; opa, opb; option1, option2 and the like.
inline QuestionChoices choices_in_columns(const Cells& cells) {
  const std::vector<std::string> unused = cells.unused();
  for (const std::string& first : unused) {
    const std::string stem = first.substr(0, first.size() - 1);
    const bool is_bare = first == "A";  // `a` and `b` are more often operands
    if (first.empty() || std::string_view("Aa1").find(first.back()) == std::string_view::npos ||
        !(is_bare ||
          is_among(column_key(stem), {"op", "option", "option_", "choice", "choice_", "sol"}))) {
      continue;
    }
    QuestionChoices choices;
    for (char mark = first.back(); std::ranges::count(unused, stem + mark) > 0; ++mark) {
      if (const Cell cell = cells.spare(stem + mark); cell.filled()) {
        choices.add(choices.cells.emplace_back(cell).value);
      }
    }
    if (choices.list.size() >= (is_bare ? 3U : 2U)) {
      return choices;
    }
  }
  return {};
}

inline bool shows_labelled(const Input& input, const Choice& choice) {
  return std::ranges::any_of(Names{". ", ") ", ": ", ".", ")"}, [&](std::string_view mark) {
    return input.shows(concat(choice.label, mark, choice.text));
  });
}

/// The label that a whole number stands for. Any other answer stays as it is. `first` is the number
/// of the first choice, as the user gave it.
inline OrderedJson choice_answer(const Cells& cells, const QuestionChoices& choices,
                                 const Cell& answer, const std::string& first) {
  const std::string text = plain_text(answer.value);
  Index number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view rest(end, text.data() + text.size());
  if (first == "-" || error != std::errc() || !(rest.empty() || rest == ".0")) {
    return answer.value;
  }
  const Index count = std::ssize(choices.list);
  const auto same = std::ranges::find(choices.list, concat(number), &Choice::text);
  if (first.empty()) {
    // In JSON, an index into a list of strings differs from a choice by its type.
    const bool is_value =
        same != choices.list.end() && (answer.value.is_string() || choices.holds_numbers);
    const bool is_index = number >= 0 && number < count;
    if (std::ranges::count(choices.list, text, &Choice::label) > 0 ||
        (is_value && number > count)) {
      return answer.value;
    }
    require(is_index && choices.cells.size() == 1 &&
                (!is_value || same - choices.list.begin() == number),
            cells.place_of(answer), " is ", text,
            ", which may count the choices from 0 or from 1, ",
            "or be one's text; set columns.first_choice to 0, 1 or -");
  }
  const Index base = first == "1" ? 1 : 0;
  require(number >= base && number - base < count, cells.place_of(answer), " is ", text,
          ", but there are ", count, " choices, counted from ", base);
  return choices.list[number - base].label;
}

/// `given` is the column that the user named, if any.
inline void add_choices(Cells& cells, Input& input, Cell& answer, const std::string& given,
                        const std::string& first) {
  require(is_among(first, {"", "0", "1", "-"}), "columns.first_choice is '", first,
          "'; choose 0, 1 or -");
  const Cell cell = cells.find("choices", given);
  QuestionChoices choices = cell.filled()   ? choices_in(cell, cells.structure_of(cell))
                            : given.empty() ? choices_in_columns(cells)
                                            : QuestionChoices();
  if (choices.cells.empty() || (choices.list.empty() && input.shows(cell.value))) {
    return;
  }
  if (choices.list.empty()) {
    fail(cells.place_of(cell), " must be a list of choices in JSON, not ", excerpt(cell.value),
         "; name it as columns.context to show it as it is, or list it in columns.ignore");
  }
  choices.drop_labels_from_texts();
  const auto all = [&](const auto& holds) { return std::ranges::all_of(choices.list, holds); };
  if (!all([&](const Choice& choice) { return shows_labelled(input, choice); })) {
    if (given.empty() && input.is_final() && cell.filled()) {
      if (all([&](const Choice& choice) { return input.shows(choice.text); })) {
        return;
      }
      fail_on_part(cells, input, cell, "choices");
    }
    for (const Choice& choice : choices.list) {
      input.question(cells.row()) += concat('\n', choice.label, ". ", choice.text);
    }
  }
  for (const Cell& one : choices.cells) {
    cells.use(one, "choices");
  }
  // AQuA has the letter as `correct`, which elsewhere says whether a reply is.
  if (const Cell letter = cells.spare("correct");
      answer.name.empty() && letter.value.is_string() &&
      std::ranges::count(choices.list, letter.value.get<std::string>(), &Choice::label) > 0) {
    cells.use(answer = letter, "answer");
  }
  answer.value = choice_answer(cells, choices, answer, first);
}

}  // namespace cohort::detail
