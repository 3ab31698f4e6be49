// Finds the columns of a row, and gives them the names that training reads.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "cohort/data/columns/choices.hpp"
#include "cohort/data/columns/null_padding.hpp"
#include "cohort/data/columns/passage.hpp"
#include "cohort/data/columns/replies.hpp"
#include "cohort/data/columns/token_masks.hpp"
#include "cohort/data/conversation.hpp"
#include "cohort/data/options.hpp"

namespace cohort {

namespace detail {

/// Reads one row, part by part, and then writes its canonical fields.
class RowReading {
 public:
  RowReading(const Columns& names, const Row& row) : names_(names), cells_(row, names.ignore) {
    replies_.response = find_reply(cells_, "response", names.response);
    replies_.chosen = find_reply(cells_, "chosen", names.chosen);
    replies_.rejected = find_reply(cells_, "rejected", names.rejected);
    answer_ = cells_.find("answer", names.answer);
    cells_.use(answer_, "answer");
    if (names.needs_prompt) {
      read_input();
    } else {
      take_prompt(cells_, replies_);
    }
    read_tools();
  }

  /// `row` may be moved from the one that was read.
  Row write(Row row) const {
    for (const auto& [key, reply] : {std::pair{"response", &replies_.response},
                                     {"chosen", &replies_.chosen},
                                     {"rejected", &replies_.rejected}}) {
      if (*reply || (key == std::string_view("response") && had_response_) || is_unset(key)) {
        put_field(row, key, reply_json(reply->messages));
      }
    }
    put_field(row, "answer", is_blank(answer_.value) ? OrderedJson() : answer_.value);
    put_field(row, "tools", tools_);
    if (names_.needs_prompt) {
      write_input(row);
    }
    row.columns = cells_.account();
    return with_prefix(std::move(row), system_);
  }

 private:
  // A field with a canonical name must not be read later, if the user says that it is not one.
  bool is_unset(std::string_view key) const {
    const std::string& given = key == "response" ? names_.response
                               : key == "chosen" ? names_.chosen
                                                 : names_.rejected;
    return given == "-" || is_listed(key, names_.ignore);
  }

  void read_input() {
    const InputNames names{names_.prompt, names_.messages, names_.text, names_.tokens};
    const Cell system = cells_.find("system", names_.system);
    cells_.use(system, "system");
    if (system.filled()) {  // Anthropic's may be a list of parts
      OrderedJson message = {{"role", "system"}};
      message["content"] =
          system.value.is_array() ? system.value : OrderedJson(cells_.text_of(system));
      system_ = messages_to_json(cells_.messages_of(system, OrderedJson::array({message})));
    }
    input_ = find_input(cells_, names);
    if (input_.kind.empty()) {
      read_segments();
    }
    had_response_ = static_cast<bool>(replies_.response);
    read_reasoning();
    settle_replies(cells_, input_, replies_);
    if (input_.kind.empty()) {
      fail_without(cells_.row(), "prompt, or it is empty; fill it in or name its column");
    }
    if (input_.kind == "tokens") {
      tokens_ = read_tokens(cells_, input_.cell);
    } else {
      add_passages(cells_, input_, names_.context);
      add_choices(cells_, input_, answer_, names_.choices, names_.first_choice);
      add_history();
    }
    const bool answered = !input_.messages.empty() && input_.messages.back().role == "assistant";
    check_other_inputs(cells_, names, input_, answered || had_response_ || replies_.chosen);
    refuse_media(cells_);
    if (answered || had_response_) {
      const bool is_label = names_.answer.empty() && answer_.key() == "label";
      refuse_unwanted_reply(cells_, is_label ? answer_ : cells_.spare("label"));
      refuse_unwanted_reply(cells_, cells_.spare("kto_tag"));
    }
    for (const char* name : {"chat_template_kwargs", "enable_thinking"}) {
      cells_.use(cells_.spare(name), "template");
    }
  }

  // axolotl's rows without a template: texts that are each trained or not.
  void read_segments() {
    const Cell cell = cells_.spare("segments");
    std::string text;
    segments_ = cell.filled() ? cells_.list_of(cell) : OrderedJson();
    for (const OrderedJson& segment : segments_) {
      text += field<std::string>(segment, "text", cells_.place_of(cell));
      field<bool>(segment, "label", cells_.place_of(cell));
    }
    if (!text.empty()) {
      input_ = {"text", cell, {{"user", text}}};
      cells_.use(cell, "text");
    }
  }

  void read_reasoning() {
    const Cell cell = cells_.spare("reasoning_content");
    if (cell.filled() && replies_.response &&
        !replies_.response.messages.back().reasoning_content) {
      replies_.response.messages.back().reasoning_content = cells_.text_of(cell);
      cells_.use(cell, "response");
    }
  }

  // Its replies are trained, as in ms-swift and LLaMA-Factory.
  void add_history() {
    const Cell cell = cells_.find("history", names_.history);
    if (!cell.filled() || cells_.structure_of(cell) == OrderedJson::array()) {
      return;
    }
    require(input_.kind != "text" && cells_.structure_of(cell).is_array(), cells_.place_of(cell),
            " must be a list of earlier turns in JSON, beside a prompt or messages; if it is "
            "something else, name it as columns.context, or list it in columns.ignore");
    const std::vector<Message> turns = cells_.messages_of(cell, cells_.list_of(cell));
    if (!holds_reply(input_.messages, {cell, turns})) {
      std::vector<Message>& messages = input_.messages;
      messages.insert(messages.begin() + (messages[0].role == "system" ? 1 : 0), turns.begin(),
                      turns.end());
      input_.kind = "messages";
    }
    cells_.use(cell, "history");
  }

  void read_tools() {
    const Cell cell = cells_.find("tools", names_.tools);
    const OrderedJson list = cell.filled() ? cells_.list_of(cell) : OrderedJson();
    for (const OrderedJson& tool : list) {  // some datasets keep each as its text
      tools_.push_back(without_padding(cells_.structure_of({cell.name, tool})));
    }
    cells_.use(cell, "tools");
    if (!names_.needs_prompt || tools_.is_null()) {
      return;
    }
    std::vector<ToolSpec> specs;
    try {
      specs = tools_from_json(tools_);
    } catch (const InputError& error) {
      fail(cells_.place_of(cell), ": ", error.what(),
           "; if it lists no tools, set columns.tools to -");
    }
    for (auto* messages : {&input_.messages, &replies_.response.messages, &replies_.chosen.messages,
                           &replies_.rejected.messages}) {
      drop_padding(*messages, specs);
    }
    if (describes(specs)) {
      tools_ = nullptr;
    } else {
      require(input_.kind != "text", cells_.place_of(cell), " needs a chat template, and '",
              input_.cell.name,
              "' takes none; describe the tools in it, or set columns.tools to -");
    }
  }

  // Whether the input has the tools already, as a laid-out text or Hermes's system messages do.
  bool describes(const std::vector<ToolSpec>& tools) const {
    if (input_.kind != "text" &&
        (input_.kind != "messages" || input_.messages[0].role != "system")) {
      return false;
    }
    const std::string& text = input_.messages[0].content;
    const std::size_t from = input_.kind == "text" ? 0 : text.find("<tools>");
    return std::ranges::all_of(
        tools, [&](const ToolSpec& tool) { return text.find(tool.name, from) != text.npos; });
  }

  void write_input(Row& row) const {
    const OrderedJson value = input_.kind == "messages" ? messages_to_json(input_.messages)
                              : input_.kind == "tokens" ? OrderedJson(tokens_.tokens)
                                                        : OrderedJson(input_.messages[0].content);
    for (const char* column : {"prompt", "messages", "text", "tokens"}) {
      put_field(row, column, input_.kind == column ? value : OrderedJson());
    }
    if (input_.kind == "tokens") {
      put_field(row, "loss_mask", tokens_.mask.empty() ? OrderedJson() : OrderedJson(tokens_.mask));
    } else if (input_.kind == "text") {
      put_field(row, "segments", segments_);
    }
  }

  const Columns& names_;
  Cells cells_;
  Input input_;
  Replies replies_;
  bool had_response_ = false;
  Cell answer_;
  MaskedTokens tokens_;
  OrderedJson segments_;
  OrderedJson tools_;
  Json system_;
};

}  // namespace detail

inline Row Columns::operator()(Row row) const {
  if (!row.fields.is_object()) {
    fail(row.where(), ": a row must be a JSON object");
  }
  const detail::RowReading reading(*this, row);
  return reading.write(std::move(row));
}

}  // namespace cohort
