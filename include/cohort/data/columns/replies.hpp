// Reads a row's replies, and settles where its prompt ends and they begin.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "cohort/data/columns/input.hpp"
#include "cohort/text/chat/message.hpp"

namespace cohort::detail {

struct Reply {
  Cell cell{};
  std::vector<Message> messages{};  ///< None if the row lacks it. A text is one of the assistant's.

  explicit operator bool() const { return !messages.empty(); }
  bool has_prompt() const { return *this && messages[0].role != "assistant"; }
};

struct Replies {
  Reply response{};
  Reply chosen{};
  Reply rejected{};
};

/// A string where that says it all, and otherwise a list of messages.
inline OrderedJson reply_json(const std::vector<Message>& messages) {
  if (messages.empty()) {
    return {};
  }
  const Message first = with_reasoning_inline(messages[0]);
  const bool plain = messages.size() == 1 && first == Message{"assistant", first.content};
  return plain ? OrderedJson(first.content) : messages_to_json(messages);
}

inline Reply find_reply(Cells& cells, std::string_view column, const std::string& given) {
  Reply reply{cells.find(column, given)};
  const OrderedJson& value = reply.cell.value;
  const OrderedJson structure = cells.structure_of(reply.cell);
  const bool is_chat = is_message_list(structure) || (value.is_object() && is_message(value));
  // A text may be JSON of any kind, and holds messages only if the assistant's is among them.
  const auto is_reply = [](const OrderedJson& item) {
    const OrderedJson role =
        is_message(item) ? item.value("role", item.value("from", OrderedJson())) : "";
    return role.is_string() && usual_role(role.get<std::string>()) == "assistant";
  };
  if (value.is_structured() ? is_chat || !given.empty() : is_chat && is_reply(structure.back())) {
    reply.messages =
        cells.messages_of(reply.cell, value.is_object() ? OrderedJson::array({value}) : structure);
    require(reply.messages.back().role == "assistant", cells.place_of(reply.cell),
            " must end with a message of the assistant");
  } else if (value.is_string() || value.is_number() || (!given.empty() && !value.is_null())) {
    reply.messages = {{"assistant", cells.text_of(reply.cell)}};
  } else {
    return {};  // A field that only has a reply's name, such as "chosen": true, is not a reply.
  }
  cells.use(reply.cell, column);
  return reply;
}

/// Takes the prompt off the replies that are whole conversations. A pair's is what the two share.
inline std::vector<Message> take_prompt(const Cells& cells, Replies& replies) {
  std::vector<Message> prompt;
  const bool both = replies.chosen.has_prompt() && replies.rejected.has_prompt();
  const auto& chosen = replies.chosen.messages;
  const Index shared =
      both
          ? std::min({std::ranges::mismatch(chosen, replies.rejected.messages).in1 - chosen.begin(),
                      std::ssize(chosen) - 1, std::ssize(replies.rejected.messages) - 1})
          : 0;
  for (Reply* reply : {&replies.response, &replies.chosen, &replies.rejected}) {
    if (reply->has_prompt()) {
      std::vector<Message>& own = reply->messages;
      const auto end = both && reply != &replies.response ? own.begin() + shared : own.end() - 1;
      require(
          end->role == "assistant" &&
              (prompt.empty() || std::equal(own.begin(), end, prompt.begin(), prompt.end())),
          cells.place_of(reply->cell),
          " must have the same prompt as the row's other replies, and differ from an assistant's "
          "message on");
      prompt.assign(own.begin(), end);
      own.erase(own.begin(), end);
    }
  }
  return prompt;
}

/// Two texts, as in HH-RLHF, whose prompt is what they share, up to a space between words.
inline Input take_shared_text(const Cells& cells, Replies& replies) {
  if (!replies.chosen.cell.value.is_string() || !replies.rejected.cell.value.is_string()) {
    return {};
  }
  std::string& chosen = replies.chosen.messages[0].content;
  std::string& rejected = replies.rejected.messages[0].content;
  const std::string_view shared(chosen.begin(), std::ranges::mismatch(chosen, rejected).in1);
  const std::size_t space = shared.find_last_of(" \n");
  const std::string prompt(
      trim_right(shared.substr(0, space == shared.npos ? 0 : space), is_space));
  // Replies also begin alike by chance, so unless it has turns, no other column may be the prompt.
  const auto is_text = [&](const std::string& name) { return cells.spare(name).value.is_string(); };
  if (prompt.empty() ||
      (prompt.find('\n') == prompt.npos && std::ranges::any_of(cells.unused(), is_text))) {
    return {};
  }
  chosen.erase(0, prompt.size());
  rejected.erase(0, prompt.size());
  return {"text", replies.chosen.cell, {{"user", prompt}}};
}

/// The prompt that the replies carry becomes the input, which may only repeat it or lead up to it.
/// Where the input goes on with a reply, as UltraFeedback's `messages` do, that is the response.
inline void adopt_prompt(const Cells& cells, Input& input, std::vector<Message> prompt,
                         const Reply& carrier, Reply& response) {
  Input adopted{"messages", input.kind.empty() ? carrier.cell : input.cell, std::move(prompt)};
  const auto [own, other] = std::ranges::mismatch(input.messages, adopted.messages);
  const bool goes_on = own != input.messages.end() && other == adopted.messages.end();
  const bool has_reply =
      goes_on && own->role == "assistant" && input.messages.back().role == "assistant";
  const bool repeats = input.kind == "messages"
                           ? own == input.messages.end() || has_reply
                           : input.kind.empty() || (input.kind != "tokens" &&
                                                    adopted.shows(input.messages[0].content));
  if (has_reply && !input.is_prompt && !response) {
    response = {input.cell, {own, input.messages.end()}};
  }
  if (!repeats) {
    require(input.kind == "messages" && !goes_on && input.messages.back().role != "user",
            cells.place_of(carrier.cell), " holds another prompt than '", input.cell.name,
            "'; keep one, or list '", input.cell.name, "' in columns.ignore");
    adopted.messages.insert(adopted.messages.begin(), input.messages.begin(), input.messages.end());
  }
  input = std::move(adopted);
}

/// Whether the conversation has the reply already, as Magpie's rows have `response` in theirs.
inline bool holds_reply(const std::vector<Message>& messages, const Reply& reply) {
  const auto same = [](const Message& a, const Message& b) {
    return a.role == b.role && a.tool_calls == b.tool_calls &&
           (trim(a.content, is_space) == trim(b.content, is_space) ||
            with_reasoning_inline(a).content == with_reasoning_inline(b).content);
  };
  return std::search(messages.begin(), messages.end(), reply.messages.begin(), reply.messages.end(),
                     same) != messages.end();
}

/// Settles what a last message of the assistant in the input is.
inline void settle_last_message(const Cells& cells, Input& input, Replies& replies) {
  std::vector<Message>& messages = input.messages;
  if (messages.back().role != "assistant" || messages.back().prefix) {
    return;
  }
  const Reply& reply = replies.chosen ? replies.chosen : replies.response;
  if (reply && messages.size() > 1 && (input.is_prompt || replies.chosen) &&
      holds_reply({messages.back()}, reply)) {
    if (!replies.response) {
      replies.response = {input.cell, {messages.back()}};
    }
    messages.pop_back();
  } else if (input.is_prompt) {  // as in TRL, the model goes on with it
    require(messages.back().tool_calls.empty() || !reply, cells.place_of(input.cell),
            " ends with a tool call that has no answer");
    messages.back().prefix = messages.back().tool_calls.empty();
  } else if (reply) {
    require(!replies.chosen && holds_reply(messages, reply), cells.place_of(reply.cell),
            " follows another reply of the assistant, which ends '", input.cell.name,
            "'; keep one, or list '", reply.cell.name, "' in columns.ignore");
    replies.response = {};
  }
}

/// Leaves in `input` all that comes before the replies, and in them nothing else.
inline void settle_replies(const Cells& cells, Input& input, Replies& replies) {
  if (replies.rejected && !replies.chosen &&
      replies.response) {  // ms-swift names only the rejected
    replies.chosen = replies.response;
  } else if (replies.rejected && !replies.chosen && input.kind == "messages" && !input.is_prompt &&
             input.messages.back().role == "assistant") {
    replies.chosen = {input.cell, input.messages};
  }
  const Reply carrier = replies.response.has_prompt() ? replies.response
                        : replies.chosen.has_prompt() ? replies.chosen
                                                      : replies.rejected;
  if (std::vector<Message> prompt = take_prompt(cells, replies); !prompt.empty()) {
    adopt_prompt(cells, input, std::move(prompt), carrier, replies.response);
  } else if (input.kind.empty()) {
    input = take_shared_text(cells, replies);
  }
  if (input.kind != "messages") {
    return;
  }
  settle_last_message(cells, input, replies);
  for (Message& message : input.messages) {  // as in TRL, only a prompt's completion is trained
    message.trained &= !(input.is_prompt && replies.response && message.role == "assistant");
  }
}

/// In KTO's rows, false marks a reply to avoid, which SFT would teach.
inline void refuse_unwanted_reply(const Cells& cells, const Cell& label) {
  const bool is_false =
      label.value == false ||
      (label.value.is_string() && column_key(label.value.get<std::string>()) == "false");
  require(!is_false, cells.place_of(label), " is false, which marks a reply to avoid, and no mode ",
          "learns from that; remove such rows, or else name it as columns.answer or list it in ",
          "columns.ignore");
}

}  // namespace cohort::detail
