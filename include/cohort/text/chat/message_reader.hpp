// Reads a conversation in the forms of OpenAI, Anthropic, ShareGPT, TRL, ms-swift, LLaMA-Factory
// and axolotl.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/chat/message_fields.hpp"

namespace cohort::detail {

/// "call" stands for the roles whose content is a tool call.
inline std::string usual_role(std::string_view name) {
  const std::string role = column_key(name);
  const std::pair<const char*, Names> kinds[] = {
      {"system", {"developer"}},
      {"user", {"human", "prompter"}},
      {"assistant", {"gpt", "chatgpt", "bot", "model"}},
      {"tool", {"observation", "function", "function_response", "tool_response", "ipython"}},
      {"call", {"function_call", "tool_call"}}};
  for (const auto& [usual, names] : kinds) {
    if (is_among(role, names)) {
      return usual;
    }
  }
  return role;
}

/// `M` is Message, whose header includes this one.
template <class M>
class MessageReader {
 public:
  explicit MessageReader(const std::vector<std::string>& ignore) : ignore_(ignore) {}

  std::vector<M> read(const OrderedJson& list) && {
    std::size_t number = 0;
    for (const OrderedJson& item : list) {
      const std::string what = concat("message ", ++number);
      if (item.is_array() && item.size() == 2 && item[0].is_string() && item[1].is_string()) {
        add({"user", item[0].get<std::string>()});
        add({"assistant", item[1].get<std::string>()});
        continue;
      }
      MessageFields fields(item, what, ignore_);
      if (fields.has("role") || fields.has("from")) {
        read_message(fields);
      } else {
        read_exchange(fields);
      }
      fields.finish();
    }
    order_answers();
    return std::move(messages_);
  }

 private:
  /// What ties a tool's answer to its call. Either may be empty.
  struct Tie {
    std::string id{};
    std::string name{};
  };

  static std::string id_in(const OrderedJson* id) { return id == nullptr ? "" : id->dump(); }

  // A question and its reply in one object.
  void read_exchange(MessageFields& fields) {
    const auto system = fields.take_text({"system"});
    const auto question = fields.take_text({"human", "user", "input"});
    const auto reply = fields.take_text({"assistant", "gpt", "bot", "output"});
    require(question.has_value(), fields.what(), " needs a string 'role'");
    if (system && !system->empty()) {
      add({"system", *system});
    }
    add({"user", *question});
    if (reply) {
      add({"assistant", *reply});
    }
  }

  void read_message(MessageFields& fields) {
    const bool is_sharegpt = fields.has("from");
    M message{.role = usual_role(fields.take_text({"role", "from"}).value_or(""))};
    const OrderedJson* content = fields.take({"content", "value", "text"});
    if (message.role == "tool") {
      return read_answer(fields, content, is_sharegpt);
    }
    const bool is_call = message.role == "call";
    message.role = is_call ? "assistant" : message.role;
    calls_being_read_.clear();
    const std::size_t count = messages_.size();
    if (content != nullptr && is_call) {
      read_calls(message, *content, fields.what() + ": its content");
    } else if (content != nullptr) {
      read_content(message, *content, fields.what());
    }
    if (message.role == "assistant") {
      read_reply_fields(message, fields);
    } else {
      refuse_training(fields);
    }
    require(content != nullptr || !message.content.empty() || !message.tool_calls.empty() ||
                message.reasoning_content,
            fields.what(), " needs a string 'content'");
    if (is_call && !messages_.empty() && messages_.back().role == "assistant") {
      join_call(std::move(message), fields.what());
    } else if (messages_.size() == count || !message.content.empty()) {  // else it held answers
      add(std::move(message));
    }
  }

  void read_reply_fields(M& message, MessageFields& fields) {
    if (const auto thought = fields.take_text({"reasoning_content", "reasoning", "thinking"})) {
      message.reasoning_content = message.reasoning_content.value_or("") + *thought;
    }
    message.content += fields.take_text({"refusal"}).value_or("");
    for (const std::string_view name : {"tool_calls", "function_call"}) {
      if (const OrderedJson* calls = fields.take({name}); calls != nullptr && !is_empty(*calls)) {
        read_calls(message, *calls, concat(fields.what(), ": ", name));
      }
    }
    message.trained = fields
                          .take_mark({"weight", "loss", "loss_scale", "loss_weight", "loss_mask",
                                      "train", "training"})
                          .value_or(true);
    if (const OrderedJson* spans = fields.take({"train_detail", "training_detail"})) {
      read_spans(message, *spans, fields.what() + ": its train_detail");
    }
    message.prefix = fields.take_mark({"prefix"}).value_or(false);
  }

  // The first marks count only on replies in their own tools. With the others, those do train it.
  static void refuse_training(MessageFields& fields) {
    fields.take_mark({"weight", "loss", "loss_scale"});
    require(!fields.take_mark({"train", "training", "loss_weight", "loss_mask"}).value_or(false),
            fields.what(), " is marked to be trained, but only the assistant's messages can be; ",
            "remove the mark, or give the row as text");
  }

  // A call, a list of them, or the text of either.
  void read_calls(M& message, const OrderedJson& given, const std::string& what) {
    const OrderedJson calls =
        given.is_string() ? embedded_json<OrderedJson>(given.get<std::string>()) : given;
    require(calls.is_structured(), what, " must be a list of calls, or one, in JSON");
    for (const OrderedJson& call : calls.is_array() ? calls : OrderedJson::array({calls})) {
      message.tool_calls.push_back(call_from_json(call, what + ": a call"));
      calls_being_read_.push_back(
          {id_in(call.contains("id") ? &call.at("id") : nullptr), message.tool_calls.back().name});
    }
  }

  // Text and calls that follow one another are one turn.
  void join_call(M call, const std::string& what) {
    M& turn = messages_.back();
    if (turn.trained != call.trained) {
      require(call.trained && turn.tool_calls.empty(), what,
              " is a call in the turn of the message before it, and cannot be masked apart");
      turn.untrained = {{0, turn.content.size()}};
      turn.trained = true;
    }
    turn.tool_calls.insert(turn.tool_calls.end(), call.tool_calls.begin(), call.tool_calls.end());
    calls_.insert(calls_.end(), calls_being_read_.begin(), calls_being_read_.end());
  }

  void read_content(M& message, const OrderedJson& content, const std::string& what) {
    if (content.is_array()) {
      for (const OrderedJson& part : content) {
        read_part(message, part, what);
      }
    } else if (content.contains("type")) {
      read_part(message, content, what);
    } else {
      message.content = plain_text(content);
    }
  }

  void read_part(M& message, const OrderedJson& part, const std::string& what) {
    if (part.is_string()) {
      message.content += part.get<std::string>();
      return;
    }
    const auto refuse = [&] {
      fail(what, " has a part that is not text, and only text is read: ", excerpt(part));
    };
    if (!part.is_object()) {
      refuse();
    }
    MessageFields fields(part, what + ": a part");  // its `text` or `input` is no ignored column
    const std::string type = fields.take_text({"type"}).value_or("text");
    const bool is_reply = message.role == "assistant";
    if (type == "tool_result" && message.role == "user") {
      fields.take({"is_error"});  // its text says so
      read_answer(fields, fields.take({"content"}), false);
    } else if (type == "tool_use" && is_reply) {
      const OrderedJson* input = fields.take({"input"});
      read_calls(message,
                 {{"name", fields.take_text({"name"}).value_or("")},
                  {"arguments", input == nullptr ? OrderedJson() : *input}},
                 what);
      calls_being_read_.back().id = id_in(fields.take({"id"}));
    } else {
      const auto text = fields.take_text({"text", "content", "value", "thinking", "refusal"});
      if (text && is_reply && type == "tool_call") {
        read_calls(message, *text, fields.what());
      } else if (text && is_reply && is_among(type, {"reasoning", "thinking"})) {
        message.reasoning_content = message.reasoning_content.value_or("") + *text;
      } else if (text && is_among(type, {"text", "input_text", "output_text", "refusal"})) {
        const std::size_t begin = message.content.size();
        message.content += *text;
        if (!fields.take_mark({"train", "weight"}).value_or(true) && is_reply) {
          message.untrained.push_back({begin, message.content.size()});
        }
      } else {
        refuse();
      }
    }
    fields.finish(ignore_);
  }

  // axolotl counts characters, includes the end, and trains nothing that no span covers.
  static void read_spans(M& message, const OrderedJson& given, const std::string& what) {
    const auto spans = convert_json<std::vector<Json>>(given, [&] { return what; });
    if (spans.empty()) {
      return;
    }
    std::vector<std::size_t> starts;
    for (std::size_t at = 0; at < message.content.size();
         at += character_at(message.content, at).size) {
      starts.push_back(at);
    }
    const auto byte_of = [&](std::size_t character) {
      return character < starts.size() ? starts[character] : message.content.size();
    };
    std::size_t covered = 0;
    for (const Json& span : spans) {
      const std::size_t begin = byte_of(field<std::uint32_t>(span, "begin_offset", what));
      const std::size_t end =
          byte_of(std::size_t{1} + field<std::uint32_t>(span, "end_offset", what));
      require(covered <= begin && begin <= end, what, " must list its spans in order");
      if (field<bool>(span, "train", what)) {
        message.untrained.push_back({covered, begin});
        covered = end;
      }
    }
    message.untrained.push_back({covered, message.content.size()});
    std::erase_if(message.untrained, [](const auto& span) { return span.begin == span.end; });
  }

  void read_answer(MessageFields& fields, const OrderedJson* content, bool is_sharegpt) {
    require(content != nullptr, fields.what(), " needs a string 'content'");
    refuse_training(fields);
    const Tie tie{id_in(fields.take({"tool_call_id", "tool_use_id", "call_id"})),
                  fields.take_text({"name"}).value_or("")};
    const auto is_part = [](const OrderedJson& item) {
      return item.contains("type") && item.at("type").is_string() &&
             is_among(item.at("type").get<std::string>(), {"text", "image", "image_url"});
    };
    M answer{.role = "tool"};
    if (content->is_string() ||
        (content->is_array() && std::any_of(content->begin(), content->end(), is_part))) {
      read_content(answer, *content, fields.what());
    } else {
      answer.content = content->dump();  // any other JSON is the tool's result
    }
    for (std::string& text :
         is_sharegpt ? unwrapped(answer.content) : std::vector{answer.content}) {
      answers_.push_back(tie);
      messages_.push_back({"tool", std::move(text)});
    }
  }

  // Hermes's datasets have the answers of a turn in one message, each already between its tags.
  static std::vector<std::string> unwrapped(const std::string& text) {
    constexpr std::string_view kOpen = "<tool_response>";
    constexpr std::string_view kClose = "</tool_response>";
    std::vector<std::string> answers;
    std::string_view rest = trim(text, is_space);
    for (std::size_t end = 0; rest.starts_with(kOpen) && (end = rest.find(kClose)) != rest.npos;) {
      answers.emplace_back(trim(rest.substr(kOpen.size(), end - kOpen.size()), is_space));
      rest = trim_left(rest.substr(end + kClose.size()), is_space);
    }
    return rest.empty() && !answers.empty() ? answers : std::vector{text};
  }

  void add(M message) {
    order_answers();
    calls_ = std::exchange(calls_being_read_, {});
    messages_.push_back(std::move(message));
  }

  // A Message ties an answer to its call by place, so the latest must stand in the calls' order.
  void order_answers() {
    constexpr std::size_t kMost = 1024;
    const std::vector<Tie> answers = std::exchange(answers_, {});
    require(answers.size() <= kMost && calls_.size() <= kMost, "a turn has more than ", kMost,
            " tool calls or answers");
    const auto first = messages_.end() - std::ssize(answers);
    std::vector<bool> placed(answers.size());
    std::vector<M> ordered;
    for (const Tie& call : calls_) {
      for (std::size_t i = 0; i < answers.size(); ++i) {
        const bool by_id = !call.id.empty() && !answers[i].id.empty();
        if (!placed[i] && (by_id ? answers[i].id == call.id : answers[i].name == call.name)) {
          placed[i] = true;
          ordered.push_back(first[i]);
          break;
        }
      }
    }
    if (ordered.size() == answers.size()) {
      std::ranges::move(ordered, first);
    }
  }

  const std::vector<std::string>& ignore_;
  std::vector<M> messages_;
  std::vector<Tie> calls_being_read_;
  std::vector<Tie> calls_;    // of the latest message that is no answer
  std::vector<Tie> answers_;  // of the messages since
};

}  // namespace cohort::detail
