// Turns the rows of well-known kinds of dataset into canonical rows.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/registry.hpp"
#include "cohort/data/columns.hpp"

namespace cohort {

using Preprocessor = std::function<Row(Row)>;

namespace detail {

template <class Value>
void replace_everywhere(Value& value, std::string_view mark, const std::string& with) {
  if (value.is_string()) {
    auto& text = value.template get_ref<std::string&>();
    for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += with.size()) {
      text.replace(at, mark.size(), with);
    }
  } else if (value.is_structured()) {
    for (Value& item : value) {
      replace_everywhere(item, mark, with);
    }
  }
}

}  // namespace detail

/// Conversations. The assistant's last message moves to `response`, so that `messages` is the
/// prompt for it.
struct ChatRows {
  Columns columns{};

  Row operator()(Row row) const {
    Columns named = columns;
    if (detail::InputNames{named.prompt, named.messages, named.text, named.tokens}.given() == 0) {
      named.messages = detail::Cells(row, named.ignore).find("messages", "").name;
    }
    row = named(std::move(row));
    if (!row.fields.contains("messages")) {
      detail::fail_without(row, "messages");
    }
    std::vector<Message> messages = messages_from_json(row.in_order("messages"));
    if (messages.size() > 1 && messages.back().role == "assistant" &&
        !row.fields.contains("response")) {
      messages.back().prefix = false;
      row.set("response", detail::reply_json({messages.back()}));
      messages.pop_back();
      row.set("messages", messages_to_json(messages));
    }
    return row;
  }
};

/// The prompt is `instruction`, or the column named for it, then a blank line and `input` if there
/// is one. No other column can then be taken for the prompt.
struct AlpacaRows {
  Columns columns{};

  Row operator()(Row row) const {
    const detail::Cells cells(row, columns.ignore);
    const detail::Cell first =
        cells.find("prompt", columns.prompt.empty() ? "instruction" : columns.prompt);
    const detail::Cell input = cells.spare("input");
    Columns named = columns;
    named.prompt = first.filled() || !input.filled() ? first.name : input.name;
    if (named.context.empty() && first.filled() && first.key() != "instruction") {
      named.context = input.name;
    }
    return named(std::move(row));
  }
};

/// The answer is what follows the last "####", and the whole worked solution is the response.
struct Gsm8kRows {
  Columns columns{};

  Row operator()(Row row) const {
    row = columns(std::move(row));
    if (!row.fields.contains("answer")) {
      detail::fail_without(row, "answer");
    }
    const std::string solution =
        detail::Cells(row, columns.ignore).text_of({"answer", row.in_order("answer")});
    const std::size_t mark = solution.rfind("####");
    const std::string_view answer =
        mark == std::string::npos ? "" : std::string_view(solution).substr(mark + 4);
    const std::string_view bare = detail::trim(answer, detail::is_space);
    require(!bare.empty(), row.where(),
            ": the solution must end with '#### ' and the answer, as in GSM8K");
    detail::put_field(row, "answer", bare);
    row.fields.emplace("response", solution);
    return row;
  }
};

/// Fills in {{NAME}} and {{AUTHOR}}, in every field.
struct SelfCognitionRows {
  std::string name{};
  std::string author{};
  Columns columns{};

  void fields(auto& visit) {
    visit("name", name);
    visit("author", author);
  }

  void check() const {
    require(!name.empty() && !author.empty(),
            "self_cognition needs both: write self_cognition:name=NAME,author=AUTHOR");
  }

  Row operator()(Row row) const {
    check();
    const auto fill = [&](auto& fields) {
      detail::replace_everywhere(fields, "{{NAME}}", name);
      detail::replace_everywhere(fields, "{{AUTHOR}}", author);
    };
    fill(row.fields);
    fill(row.written);
    return columns(std::move(row));
  }
};

/// "chat", "alpaca", "gsm8k" or "self_cognition:name=…,author=…". Empty is `columns` alone.
inline Preprocessor preprocessor_by_name(std::string_view text, const Columns& columns = {}) {
  if (text.empty()) {
    return columns;
  }
  return Registry<Preprocessor>("preprocessor")
      .add("chat", ChatRows{columns})
      .add("alpaca", AlpacaRows{columns})
      .add("gsm8k", Gsm8kRows{columns})
      .add("self_cognition", SelfCognitionRows{.columns = columns})
      .make(text);
}

}  // namespace cohort
