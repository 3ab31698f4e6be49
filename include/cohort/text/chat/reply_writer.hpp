// Finds what a model writes after the generation prompt to give a message.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/chat/samples.hpp"

namespace cohort::detail {

/// Renders the conversation with the prompt and with the reply, and takes the difference. Only what
/// follows the latest message counts, since a template may rewrite all before it.
class ReplyWriter {
 public:
  ReplyWriter(const BoundTemplate& bound, std::vector<Message> context,
              const RenderOptions& options)
      : bound_(bound),
        options_(options),
        turns_(std::move(context)),
        index_(turns_.size()),
        prompt_(latest(bound.render(turns_, options, true)).bytes()) {
    turns_.emplace_back();
  }

  /// What the template writes between the latest message and the reply.
  const std::string& prompt() const { return prompt_; }

  bool opens_thinking() const { return ends_with_tag(prompt_, kThinkOpen); }

  /// Whether a reply's thinking is left out, since the user has turned it off.
  bool skips_thinking() const {
    return forbids_thinking(options_) && (bound_.habits.thinks || closes_thinking());
  }

  jinja::Origin origin(MessagePart part = MessagePart::content) const {
    return message_origin(index_, part);
  }

  /// The reply, and then whatever the template writes to end the conversation. It is an error if
  /// the template leaves out a part of a reply that is trained.
  jinja::Text write(const Message& given) {
    Message message = with_reasoning_apart(given);
    if (skips_thinking()) {
      message.reasoning_content.reset();
    }
    require(!message.reasoning_content || !closes_thinking(), kThinkingIsOff);
    if (!bound_.habits.thinks && !closes_thinking()) {
      return write_inline(with_reasoning_inline(given), message);
    }
    jinja::Text text = lay_out(message);
    if (!follows_prompt(text) && !message.reasoning_content && !forbids_thinking(options_)) {
      if (jinja::Text other = with_empty_thinking(message); follows_prompt(other)) {
        text = std::move(other);
      }
    }
    require(follows_prompt(text) || !message.reasoning_content, kThinkingIsOff);
    return checked(after_prompt(text), message);
  }

 private:
  static constexpr std::string_view kThinkingIsOff =
      "a reply has thinking, but the chat template's generation prompt leaves no room for it; turn "
      "thinking on, or remove it";

  bool closes_thinking() const { return ends_with_tag(prompt_, kThinkClose); }
  bool follows_prompt(const jinja::Text& text) const { return text.bytes().starts_with(prompt_); }

  jinja::Text latest(const jinja::Text& text) const {
    const std::size_t end = end_of(text, message_origin(index_ - 1));
    return end == kNowhere ? text : text.slice(end);
  }

  jinja::Text lay_out(Message message) {
    turns_.back() = std::move(message);
    return latest(bound_.render(turns_, options_, false));
  }

  // For a prompt that opens the thinking, where the template writes none that is empty.
  jinja::Text with_empty_thinking(Message message) {
    message.reasoning_content = kStandIn;
    const jinja::Text text = lay_out(std::move(message));
    jinja::Text rest;
    for (const jinja::Text::Run& run : text.runs()) {
      rest.add(run.origin == origin(MessagePart::thinking) ? "" : text.bytes(run), run.origin);
    }
    return rest;
  }

  // A template without a place for thinking gets it in the content. Some cut it out of that again,
  // although their prompt asks for it.
  jinja::Text write_inline(const Message& whole, Message apart) {
    const jinja::Text text = lay_out(whole);
    if (has_all(text, origin(), whole.content) && (follows_prompt(text) || !opens_thinking())) {
      return after_prompt(checked(text, whole));
    }
    const std::string thought = std::exchange(apart.reasoning_content, std::nullopt).value_or("");
    const jinja::Text bare = lay_out(apart);
    if (thought.empty() && !opens_thinking()) {
      return checked(after_prompt(bare), apart);
    }
    const std::size_t head = opens_thinking() ? prompt_.rfind(kThinkOpen) : prompt_.size();
    require_start(bare.bytes().starts_with(prompt_.substr(0, head)));
    const jinja::Text rest = bare.slice(follows_prompt(bare) ? prompt_.size() : head);
    const bool is_closed = rest.bytes().starts_with(kThinkClose);
    jinja::Text out(!opens_thinking() ? "<think>\n" : "");
    out.add(thought, origin(MessagePart::thinking));
    out.add(is_closed ? "" : "\n</think>\n\n");
    out.add(rest);
    return checked(std::move(out), apart);
  }

  // A prompt may go further than the header of a turn, as with an empty thought. The model then
  // writes what follows the header.
  jinja::Text after_prompt(const jinja::Text& text) {
    if (follows_prompt(text)) {
      return text.slice(prompt_.size());
    }
    const jinja::Text plain = lay_out(stand_in("assistant"));
    require_start(shows(plain, origin()) && !opens_thinking());
    const std::string_view header = plain.bytes().substr(0, end_of(plain, origin()) - 1);
    require_start(prompt_.starts_with(header) && text.bytes().starts_with(header));
    return text.slice(header.size());
  }

  void require_start(bool is_found) const {
    require(is_found, bound_.source.name(),
            " does not write a reply after its own generation prompt, so the reply's tokens cannot "
            "be found; choose another renderer");
  }

  jinja::Text checked(jinja::Text text, const Message& message) const {
    std::string names;
    for (const ToolCall& call : message.tool_calls) {
      names += call.name;
    }
    const auto require_all = [&](MessagePart part, std::string_view given, const char* what) {
      require(!message.trained || has_all(text, origin(part), given), bound_.source.name(),
              " leaves out ", what, "; remove that, or choose another renderer");
    };
    require(names.empty() || !message.trained || has_all(text, origin(), message.content),
            "a reply has both text and a tool call, and ", bound_.source.name(),
            " writes only the call; remove the text, or choose another renderer");
    require_all(MessagePart::content, message.content, "some of a reply's text");
    require_all(MessagePart::thinking, message.reasoning_content.value_or(""),
                "a reply's thinking");
    require_all(MessagePart::call_names, names, "a tool call of a reply");
    return text;
  }

  const BoundTemplate& bound_;
  const RenderOptions& options_;
  std::vector<Message> turns_;
  std::size_t index_;
  std::string prompt_;
};

}  // namespace cohort::detail
