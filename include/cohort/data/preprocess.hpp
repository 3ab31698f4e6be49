// Turns the rows of well-known kinds of dataset into canonical rows.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/data/columns.hpp"
#include "cohort/experience/spec.hpp"

namespace cohort {

using Preprocessor = std::function<Row(Row)>;

namespace detail {

inline void replace_everywhere(Json& value, std::string_view mark, const std::string& with) {
  if (value.is_string()) {
    auto& text = value.get_ref<std::string&>();
    for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += with.size()) {
      text.replace(at, mark.size(), with);
    }
  } else if (value.is_structured()) {
    for (Json& item : value) {
      replace_everywhere(item, mark, with);
    }
  }
}

}  // namespace detail

/// Conversations, in OpenAI's form or ShareGPT's. A last message in which the assistant replies
/// with text moves to `response`, so that `messages` is the prompt for it.
struct ChatRows {
  Columns columns{};

  Row operator()(Row row) const {
    Columns named = columns;
    if (detail::named_prompts(named) == 0) {
      named.messages = detail::find_cell(row, "messages", "").name;
    }
    row = named(std::move(row));
    if (!row.fields.contains("messages")) {
      detail::fail_without(row, "messages");
    }
    Json& messages = row.fields["messages"];
    const Json last = messages.back();
    if (messages.size() > 1 && last["role"] == "assistant" && !row.fields.contains("response") &&
        last.value("tool_calls", Json()).empty()) {
      messages.erase(messages.size() - 1);
      const Json thought = last.value("reasoning_content", Json());
      row.fields["response"] =
          (thought.is_string() ? "<think>\n" + thought.get<std::string>() + "\n</think>\n\n" : "") +
          last["content"].get<std::string>();
    }
    return row;
  }
};

/// The prompt is `instruction`, then a blank line and `input` if there is one; the response is
/// `output`. Pairs in `history` are earlier turns.
struct AlpacaRows {
  Columns columns{};

  Row operator()(Row row) const {
    const detail::Cell instruction =
        detail::find_cell(row, "prompt", columns.prompt.empty() ? "instruction" : columns.prompt);
    std::string prompt = detail::text_of(row, instruction);
    if (const auto input = detail::find_cell(row, "input", ""); !detail::is_blank(input.value)) {
      prompt += (prompt.empty() ? "" : "\n\n") + detail::text_of(row, input);
    }
    Json turns = Json::array();
    if (const auto past = detail::find_cell(row, "history", ""); !detail::is_blank(past.value)) {
      for (const Json& pair : detail::list_of(row, past)) {
        require(pair.is_array() && pair.size() == 2, detail::place_of(row, past),
                " must hold pairs of a question and a reply");
        turns.push_back(detail::text_message("user", pair[0]));
        turns.push_back(detail::text_message("assistant", pair[1]));
      }
    }
    detail::put_field(row.fields, "prompt", prompt);
    Columns named = columns;
    named.prompt = "prompt";
    return with_prefix(named(std::move(row)), turns);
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
    const std::string solution = detail::text_of(row, {"answer", row.fields["answer"]});
    const std::size_t mark = solution.rfind("####");
    const std::string_view answer =
        mark == std::string::npos ? "" : std::string_view(solution).substr(mark + 4);
    const std::string_view bare = detail::trim(answer, detail::is_space);
    require(!bare.empty(), row.where(),
            ": the solution must end with '#### ' and the answer, as in GSM8K");
    detail::put_field(row.fields, "answer", bare);
    row.fields.emplace("response", solution);
    return row;
  }
};

/// Fills in {{NAME}} and {{AUTHOR}}, in every field.
struct SelfCognitionRows {
  std::string name{};
  std::string author{};
  Columns columns{};

  void check() const {
    require(!name.empty() && !author.empty(),
            "self_cognition needs both: write self_cognition:name=NAME,author=AUTHOR");
  }

  Row operator()(Row row) const {
    check();
    detail::replace_everywhere(row.fields, "{{NAME}}", name);
    detail::replace_everywhere(row.fields, "{{AUTHOR}}", author);
    return columns(std::move(row));
  }
};

/// "chat", "alpaca", "gsm8k" or "self_cognition:name=…,author=…". Empty is `columns` alone.
inline Preprocessor preprocessor_by_name(std::string_view text, const Columns& columns = {}) {
  if (text.empty()) {
    return columns;
  }
  detail::Spec spec(text);
  SelfCognitionRows identity{.columns = columns};
  if (spec.name() == "self_cognition") {
    return spec.read("name", identity.name).read("author", identity.author).finish(identity);
  }
  return spec.finish(detail::choose<Preprocessor>("preprocessor", spec.name(),
                                                  {{"chat", ChatRows{columns}},
                                                   {"alpaca", AlpacaRows{columns}},
                                                   {"gsm8k", Gsm8kRows{columns}},
                                                   {"self_cognition", identity}}));
}

}  // namespace cohort
