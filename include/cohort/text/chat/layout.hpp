// Lays out a conversation, a reply or what follows a reply, with any chat template.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cohort/text/chat/reply_writer.hpp"
#include "cohort/text/chat/turn_ends.hpp"

namespace cohort::detail {

/// A text, and the token that ends the assistant's turn after it or before it.
struct TextAtEnd {
  jinja::Text text{};
  Token end = 0;
};

class ChatLayout {
 public:
  /// `listed` are the tokens at which the model's files say that it stops. The template's habits
  /// are learnt with `kwargs`.
  ChatLayout(BoundTemplate bound, Tokenizer tokenizer, std::vector<Token> listed,
             const OrderedJson& kwargs = {})
      : bound_(std::move(bound)), tokenizer_(std::move(tokenizer)), listed_(std::move(listed)) {
    HabitFinder(bound_, kwargs).find();
    ends_ = TurnEndFinder(bound_, kwargs, tokenizer_, listed_).find();
  }

  /// For a template that renders nothing without them.
  ChatLayout with_kwargs(const OrderedJson& kwargs) const {
    return {bound_, tokenizer_, listed_, kwargs};
  }

  const TemplateHabits& habits() const { return bound_.habits; }
  const TurnEnds& ends() const { return ends_; }
  bool is_listed(Token token) const { return std::ranges::count(listed_, token) > 0; }

  jinja::Text whole(const std::vector<Message>& messages, const RenderOptions& options) const {
    jinja::Text text = bound_.render(messages, options, options.add_generation_prompt);
    // A first system message may hold nothing but a switch, which the template takes out.
    require_shown(text, messages, messages[0].role == "system" && habits().takes_system ? 1 : 0);
    return text;
  }

  /// For the reply that follows `history`, which may be empty.
  ReplyWriter writer(std::span<const Message> history, const RenderOptions& options) const {
    return {bound_, outline(history, options), options};
  }

  /// What a model writes to give `message`, and the token with which it then stops.
  TextAtEnd reply(ReplyWriter& writer, const Message& message) const {
    require(ends_.reply.has_value(), ends_.problem);
    const jinja::Text text = writer.write(message);
    if (ends_.opens_next) {
      return {text, message.tool_calls.empty() ? *ends_.reply : *ends_.call};
    }
    const std::vector<jinja::Text::Run>& runs = text.runs();
    const bool ends_with_own = !runs.empty() && runs.back().origin == jinja::kOwn;
    const auto [at, end] =
        find_end(text, ends_with_own ? runs.back().begin : text.size(), *ends_.reply);
    return {text.slice(0, at), end};
  }

  /// The end of the reply with which `history` ends, and what follows that for `messages`.
  TextAtEnd following(std::span<const Message> history, std::span<const Message> messages,
                      const RenderOptions& options) const {
    require(ends_.reply.has_value(), ends_.problem);
    std::vector<Message> turns = outline(history, options);
    const std::size_t reply = turns.size() - 1;
    const bool calls = !turns[reply].tool_calls.empty();
    turns.insert(turns.end(), messages.begin(), messages.end());
    const jinja::Text text = bound_.render(turns, options, options.add_generation_prompt);
    const auto [at, end] = find_end(
        text,
        end_of(text,
               message_origin(reply, calls ? MessagePart::call_arguments : MessagePart::content)),
        *ends_.earlier);
    TextAtEnd next{text.slice(at + tokenizer_.bytes(end).size()), end};
    require_shown(next.text, turns, reply + 1);
    const bool is_guessed =
        std::ranges::count(turns[reply].tool_calls, kUnknownId, &ToolCall::id) > 0;
    require(!is_guessed || !shows(next.text, message_origin(reply, MessagePart::call_names)),
            bound_.source.name(),
            " names the call in a tool's answer; give render_after the history");
    require(!habits().counts_turns || history.size() > 1, bound_.source.name(),
            " numbers the turns; give render_after the history");
    return next;
  }

  /// The id of a call of which only the answer is known.
  static constexpr std::string_view kUnknownId = "call00000";

 private:
  // Enough of `history` to lay out what follows it. A sampled text could make the template raise,
  // and all the turns would make a long conversation quadratic.
  std::vector<Message> outline(std::span<const Message> history,
                               const RenderOptions& options) const {
    constexpr std::size_t kMostMessages = 16;
    std::vector<Message> turns;
    if (!history.empty() && history[0].role == "system") {
      turns.push_back(history[0]);
      history = history.subspan(1);
    } else if (habits().needs_system) {
      turns.push_back(stand_in("system"));
    }
    std::size_t first =
        habits().counts_turns ? 0 : history.size() - std::min(history.size(), kMostMessages);
    while (first > 0 && !is_reply(history[first])) {
      --first;
    }
    if (history.empty() || history[first].role != "user") {
      turns.push_back(stand_in("user"));
    }
    for (const Message& message : history.subspan(first)) {
      const bool matters =
          !is_reply(message) && message.role != "tool" && !is_all_white(message.content);
      Message& turn =
          turns.emplace_back(Message{message.role, matters ? message.content : kStandIn});
      if (!message.tool_calls.empty() && habits().has_calls(options)) {
        turn.content.clear();
        for (const ToolCall& call : message.tool_calls) {  // a malformed one has no name
          turn.tool_calls.push_back(
              stand_in_call(call.name.empty() ? "unknown" : call.name, call.id));
        }
      }
    }
    return turns;
  }

  // The place of the first token from `from` on that ends a turn, and that token.
  std::pair<std::size_t, Token> find_end(const jinja::Text& text, std::size_t from,
                                         Token usual) const {
    std::pair<std::size_t, Token> first{kNowhere, usual};
    const auto look_for = [&](Token token) {
      first = std::min(first, {find_own(text, tokenizer_.bytes(token), from), token});
    };
    look_for(usual);
    look_for(*ends_.call);
    for (const Token token : listed_) {
      if (!tokenizer_.bytes(token).empty()) {
        look_for(token);
      }
    }
    require(first.first != kNowhere &&
                (first.first == from || text.origin_in(from, first.first) == jinja::kOwn),
            bound_.source.name(), " does not end this reply with ", tokenizer_.bytes(usual),
            ", so its end cannot be found; choose another renderer");
    return first;
  }

  // Refuses a text that lacks one of the messages from `first` on.
  void require_shown(const jinja::Text& text, const std::vector<Message>& messages,
                     std::size_t first) const {
    std::vector<bool> shown(message_origin(messages.size()));
    for (const jinja::Text::Run& run : text.runs()) {
      shown[run.origin] = true;
    }
    for (std::size_t i = first; i < messages.size(); ++i) {
      require(
          shown[message_origin(i)] || is_reply(messages[i]) || is_all_white(messages[i].content),
          bound_.source.name(), " has no place for a ", messages[i].role,
          " message where one is given; move its text into a user's, or choose another renderer");
    }
  }

  BoundTemplate bound_;
  Tokenizer tokenizer_;
  std::vector<Token> listed_;
  TurnEnds ends_;
};

}  // namespace cohort::detail
