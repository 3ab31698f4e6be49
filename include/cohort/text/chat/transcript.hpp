// Builds the ids of a conversation piece by piece, as an episode does.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cohort/text/chat/encoding.hpp"
#include "cohort/text/chat/layout.hpp"
#include "cohort/text/chat/other_end.hpp"

namespace cohort {

/// The tokens of a conversation, and which of them the assistant wrote.
struct MaskedTokens {
  std::vector<Token> tokens{};
  std::vector<std::uint8_t> mask{};  ///< One for each token: 1 in a reply and on its end of turn.
};

namespace detail {

/// Each piece is encoded alone. A `history` is the conversation before the piece.
class ChatTranscript {
 public:
  using Messages = std::span<const Message>;

  /// With `other_end`, replies end with that token and not with the template's.
  ChatTranscript(const Tokenizer& tokenizer, std::shared_ptr<const ChatLayout> layout,
                 std::optional<Token> other_end, const RenderOptions& options)
      : tokenizer_(tokenizer),
        layout_(std::move(layout)),
        other_end_(other_end),
        options_(options) {}

  MaskedTokens result() && { return std::move(result_); }

  void add_opening(const std::vector<Message>& messages) {
    jinja::Text text = layout_->whole(messages, options_);
    if (other_end_) {
      text = OtherEnd{tokenizer_.bytes(*other_end_), tokenizer_.bytes(*ends().reply), ends().header}
                 .applied_to(text);
    }
    require(!options_.add_generation_prompt || !forbids_thinking(options_) ||
                !ends_with_tag(text.bytes(), kThinkOpen) ||
                text.origin_in(text.bytes().rfind(kThinkOpen), text.size()) != jinja::kOwn,
            "the chat template always thinks; leave enable_thinking on");
    add(tokenizer_.encode_parts(text_parts(text)), false);
  }

  /// The start of a reply that the model goes on with.
  void add_begun(Messages history, const Message& message) {
    ReplyWriter writer = layout_->writer(history, options_);
    std::string_view content = message.content;
    jinja::Text text;
    if (message.reasoning_content ||
        !(writer.opens_thinking() || content.find(kThinkOpen) != kNowhere)) {
      text = writer.write({"assistant", kStandIn, message.reasoning_content});
      text = text.slice(0, end_of(text, writer.origin()) - 1);
    } else if (writer.opens_thinking() && content.starts_with(kThinkOpen)) {
      const bool has_newline = writer.prompt().ends_with('\n') && content.starts_with("<think>\n");
      content.remove_prefix(kThinkOpen.size() + (has_newline ? 1 : 0));
    }
    text.add(content, writer.origin());
    add(encode(reply_parts(tokenizer_, text, ends().frame)), false);
  }

  /// A reply and its end of turn. With `goes_on`, it continues one that was begun.
  void add_reply(Messages history, const Message& message, bool goes_on, bool is_last) {
    ReplyWriter writer = layout_->writer(history, options_);
    const TextAtEnd reply =
        goes_on ? rest_of_reply(writer, message) : layout_->reply(writer, message);
    const std::vector<Token> tokens = encode(reply_parts(tokenizer_, reply.text, ends().frame));
    add(tokens, message.trained);
    if (!message.untrained.empty()) {
      mask_untrained(tokenizer_, message, reply.text, writer.origin(), tokens,
                     std::span(result_.mask).last(tokens.size()));
    }
    // Olmo stops at either of its two ends, but gpt-oss only at the last reply's.
    const bool is_earlier =
        !is_last && reply.end == ends().reply && layout_->is_listed(*ends().earlier);
    add({used(is_earlier ? *ends().earlier : reply.end)}, message.trained);
  }

  /// What follows the reply that ends `history`, whose last token is `last`.
  void add_following(Token last, Messages history, Messages messages) {
    const TextAtEnd next = layout_->following(history, messages, options_);
    // Llama 3.1 may end a tool call with its end of message.
    const bool has_ended = last == ends().reply || last == ends().earlier || last == other_end_ ||
                           tokenizer_.bytes(last) == "<|eom_id|>";
    before_ = last;
    if (last != next.end && !(has_ended && next.end == ends().earlier)) {
      add({used(next.end)}, false);
    }
    add(encode(text_parts(next.text)), false);
  }

  Token last() const { return *before_; }

 private:
  const TurnEnds& ends() const { return layout_->ends(); }
  Token used(Token end) const { return end == ends().reply ? other_end_.value_or(end) : end; }

  std::vector<Token> encode(const std::vector<TextPart>& parts) const {
    return tokenizer_.encode_parts(parts, {.continues = true, .after = before_});
  }

  void add(const std::vector<Token>& tokens, bool trained) {
    result_.tokens.insert(result_.tokens.end(), tokens.begin(), tokens.end());
    result_.mask.resize(result_.tokens.size(), trained ? 1 : 0);
    before_ = tokens.empty() ? before_ : tokens.back();
  }

  // The text as it is given, and what the template writes after a reply's text.
  TextAtEnd rest_of_reply(ReplyWriter& writer, const Message& message) const {
    const TextAtEnd sample = layout_->reply(
        writer, {.role = "assistant", .content = kStandIn, .tool_calls = message.tool_calls});
    jinja::Text text(with_reasoning_inline(message).content, writer.origin());
    text.add(sample.text, end_of(sample.text, writer.origin()));
    return {text, sample.end};
  }

  const Tokenizer& tokenizer_;
  std::shared_ptr<const ChatLayout> layout_;
  std::optional<Token> other_end_;
  const RenderOptions& options_;
  MaskedTokens result_;
  std::optional<Token> before_;
};

}  // namespace detail
}  // namespace cohort
