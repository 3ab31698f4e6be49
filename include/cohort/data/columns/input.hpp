// Finds what a row gives the model to read: a prompt, messages, a text or tokens.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/data/columns/cells.hpp"

namespace cohort::detail {

struct Input {
  std::string kind{};  ///< "prompt", "messages", "text" or "tokens"; empty if the row has none
  Cell cell{};
  std::vector<Message> messages{};  ///< A prompt or a text is one of the user's.
  bool is_prompt = false;           ///< The messages came as a prompt, and not as a conversation.

  /// Whether the model is shown this text, or every text in this list or object.
  bool shows(const OrderedJson& value) const {
    if (value.is_structured()) {
      return std::all_of(value.begin(), value.end(), [&](const auto& item) { return shows(item); });
    }
    const std::string text = plain_text(value);
    return is_blank(value) || std::ranges::any_of(messages, [&](const Message& message) {
             return message.content.find(trim(text, is_space)) != std::string::npos;
           });
  }

  /// The same for the contents of messages. Those that both begin with need no search.
  bool shows_all(const std::vector<Message>& others) const {
    const auto rest =
        std::ranges::mismatch(others, messages, {}, &Message::content, &Message::content).in1;
    return std::all_of(rest, others.end(), [&](const Message& one) { return shows(one.content); });
  }

  /// Whether the user wrote it for the model to read as it is, so that nothing joins it unasked.
  bool is_final() const { return kind != "prompt" || cell.key() == "prompt"; }

  /// What the user last says.
  std::string& question(const Row& row) {
    const auto last = std::ranges::find(messages.rbegin(), messages.rend(), "user", &Message::role);
    require(last != messages.rend(), row.where(), ": the row has no user's message to add to");
    return last->content;
  }
};

/// The names that the user gave. At most one is a column's.
struct InputNames {
  std::string prompt;
  std::string messages;
  std::string text;
  std::string tokens;

  int given() const {
    return static_cast<int>(std::ranges::count_if(
        std::vector{prompt, messages, text, tokens},
        [](const std::string& name) { return !name.empty() && name != "-"; }));
  }
};

inline Input read_input(const Cells& cells, std::string kind, Cell cell) {
  Input input{.kind = std::move(kind), .cell = std::move(cell)};
  if (input.kind == "tokens") {
    return input;
  }
  const OrderedJson structure =
      input.kind == "text" ? OrderedJson() : cells.structure_of(input.cell);
  if (input.kind == "messages" || input.cell.value.is_array() || is_message_list(structure)) {
    input.is_prompt = std::exchange(input.kind, "messages") == "prompt";
    input.messages = cells.messages_of(input.cell, cells.list_of(input.cell));
  } else {
    input.messages = {{"user", cells.text_of(input.cell)}};
  }
  return input;
}

/// The first filled column that may hold the prompt. `check_other_inputs` looks at the rest.
inline Cell find_prompt(const Cells& cells) {
  Cell cell = cells.spare("prompt");
  const std::vector<Names> usual = usual_names("prompt");
  for (const std::string_view name : cell.name.empty() ? usual[0] : Names()) {
    if (!cell.filled()) {
      cell = cells.spare(name);
    }
  }
  return cell;
}

inline Input find_input(Cells& cells, const InputNames& names) {
  require(names.given() <= 1, "name the column of only one of prompt, messages, text and tokens");
  const std::pair<const char*, const std::string&> kinds[] = {{"messages", names.messages},
                                                              {"tokens", names.tokens},
                                                              {"prompt", names.prompt},
                                                              {"text", names.text}};
  Input input;
  Cell ids;  // They may be another tokenizer's, so any text wins.
  for (const auto& [column, given] : kinds) {
    if (!input.kind.empty() || (names.given() == 1 && given.empty())) {
      continue;
    }
    const std::string_view kind = column;
    Cell cell = kind == "prompt" && given.empty() ? find_prompt(cells) : cells.find(kind, given);
    const bool is_raw = kind == "text" && cell.value.is_string();  // where spaces are tokens
    if (given.empty() && cell.key() == "input_ids") {
      ids = std::move(cell);
    } else if (is_raw ? !cell.value.get_ref<const std::string&>().empty() : !is_blank(cell.value)) {
      input = read_input(cells, column, std::move(cell));
    }
  }
  if (input.kind.empty() && ids.filled()) {
    input = read_input(cells, "tokens", std::move(ids));
  }
  cells.use(input.cell, input.kind);
  return input;
}

/// Another column that could be the input must only repeat it, or a part of it.
inline void check_other_inputs(const Cells& cells, const InputNames& names, const Input& input,
                               bool has_reply) {
  const auto refuse = [&](const Cell& other) {
    fail(cells.row().where(), ": the row has both '", input.cell.name, "' and '", other.name,
         "'; keep one, or name the one to use as columns.",
         input.is_prompt ? "prompt" : input.kind);
  };
  if (names.given() > 0) {
    return;
  }
  const bool is_masked = cells.spare("labels").value.is_array() ||
                         cells.spare("completion_mask").filled() ||
                         cells.spare("assistant_masks").filled();
  for (const char* name : {"tokens", is_masked ? "input_ids" : "tokens"}) {
    if (const Cell ids = cells.spare(name); ids.filled() && names.tokens != "-") {
      refuse(ids);
    }
  }
  // Alpaca and others add the whole example, laid out for some model, as `text`.
  if (const Cell text = cells.spare("text"); text.filled() && names.text != "-") {
    const Input whole = read_input(cells, "text", text);
    if (!has_reply || input.kind == "tokens" ||
        !(whole.shows(input.cell.value) || whole.shows_all(input.messages))) {
      refuse(text);
    }
  }
  Names others = input.kind == "tokens" ? Names() : usual_names("prompt")[0];
  others.push_back("prompt");
  for (const std::string_view name : names.prompt == "-" ? Names() : others) {
    const Cell other = cells.spare(name);
    if (!other.filled() || other.value.is_object()) {
      continue;
    }
    const bool is_text = !other.value.is_array() || is_message_list(other.value);
    if (is_text ? input.shows_all(read_input(cells, "prompt", other).messages)
                : input.shows(other.value)) {
      continue;
    }
    if (input.kind == "prompt") {
      cells.fail_between(input.cell, other, "prompt");
    }
    refuse(other);
  }
}

inline void refuse_media(const Cells& cells) {
  for (const std::string_view name : {"image", "images", "video", "videos", "audio", "audios"}) {
    const Cell media = cells.spare(name);
    if (media.filled() && media.value != false) {
      fail(cells.row().where(), ": the row has '", media.name, "', and only text is read; if the ",
           "question is whole without it, list it in columns.ignore");
    }
  }
}

}  // namespace cohort::detail
