// Reads the tokens that a model wrote as a message, and as the text that a reward sees.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/chat/message.hpp"
#include "cohort/text/replies/syntax.hpp"
#include "cohort/text/tokenizer.hpp"

namespace cohort {

struct ReplyOptions {
  /// What the model may call. Without any, a reply has no calls.
  std::vector<ToolSpec> tools{};
  /// The last message of the prompt, if the model goes on with it.
  std::optional<Message> prefix{};
  /// The prompt is plain text and opens no turn, so the reply keeps its leading space.
  bool continues = false;
};

/// A turn as text, with what the prompt began of it.
struct TurnText {
  std::string text{};

  /// For each byte, the position of its token in the reply, or -1 if it is the prompt's. A broken
  /// character is U+FFFD, and belongs to the token of its last byte.
  std::vector<Index> owners{};

  /// The end of `text` that the model wrote.
  std::string written() const { return text.substr(std::ranges::count(owners, -1)); }
};

namespace detail {

/// Whether no reader of a reply is to see it.
inline bool is_hidden(const Tokenizer& tokenizer, Token token) {
  return tokenizer.is_special(token) && !tokenizer.is_tag(token);
}

/// A turn with all its special tokens, since any may be a mark.
struct MarkedTurn : TurnText {
  std::vector<bool> hidden;  // for each byte

  void append(std::string_view more, Index owner, bool hides = false) {
    text += more;
    owners.resize(text.size(), owner);
    hidden.resize(text.size(), hides);
  }

  void append(const Tokenizer& tokenizer, View<const Token> reply, bool continues) {
    MarkedTurn raw;
    for (Index t = 0; t < reply.size(); ++t) {
      std::string_view bytes = tokenizer.bytes(reply[t]);
      if (t == 0 && !continues && bytes.starts_with(' ')) {  // some tokenizers strip it
        bytes.remove_prefix(tokenizer.decode(reply.slice(0, 1)).starts_with(' ') ? 0 : 1);
      }
      raw.append(bytes, t, is_hidden(tokenizer, reply[t]));
    }
    for (std::size_t at = 0; at < raw.text.size();) {
      const Character character = character_at(raw.text, at);
      const std::size_t end = at + character.size;
      if (character.code < 0) {
        append("\uFFFD", raw.owners[end - 1]);
      } else {
        copy(raw, at, end, true);
      }
      at = end;
    }
  }

  void copy(const MarkedTurn& from, std::size_t begin, std::size_t end, bool with_hidden = false) {
    for (std::size_t at = begin; at < end; ++at) {
      if (with_hidden || !from.hidden[at]) {
        append({&from.text[at], 1}, from.owners[at], from.hidden[at]);
      }
    }
  }

  /// The length without the hidden tokens at the end.
  std::size_t shown_length() const {
    return static_cast<std::size_t>(hidden.rend() -
                                    std::find(hidden.rbegin(), hidden.rend(), false));
  }
};

/// Adds a stretch of text to the thinking or the content, as its field says. The prompt's part is
/// left out if `only_written`.
inline void add_text(Message& message, const ReplyField& field, const TurnText& stretch,
                     bool only_written) {
  const std::string_view whole = stretch.text;
  const bool strips = field.part != ReplyPart::calls && field.parser.strips();
  const std::string_view kept = strips ? trim(whole, is_space) : whole;
  const auto begin = static_cast<std::size_t>(kept.data() - whole.data());
  const std::size_t skipped = only_written ? std::ranges::count(stretch.owners, -1) : 0;
  if (std::max(begin, skipped) >= begin + kept.size()) {
    return;
  }
  if (field.part == ReplyPart::thinking && !message.reasoning_content) {
    message.reasoning_content = "";
  }
  std::string& text =
      field.part == ReplyPart::thinking ? *message.reasoning_content : message.content;
  text += text.empty() || field.part == ReplyPart::calls ? "" : field.join;
  text += kept.substr(std::max(begin, skipped) - begin);
}

}  // namespace detail

/// Reads the replies to one prompt. Any number of threads may use it at once.
class ReplyReader {
 public:
  ReplyReader(ReplySyntax syntax, Tokenizer tokenizer, View<const Token> prompt,
              ReplyOptions options = {})
      : syntax_(std::move(syntax)),
        tokenizer_(std::move(tokenizer)),
        tools_(std::move(options.tools)),
        continues_(options.continues) {
    constexpr Index kOpening = 64;  // tokens, enough for a generation prompt
    const Message prefix = options.prefix.value_or(Message());
    const std::string_view words = detail::trim(prefix.content, detail::is_space);
    const Index count = std::min(kOpening + std::ssize(prefix.content), prompt.size());
    std::string tail = tokenizer_.decode(prompt.slice(prompt.size() - count, count));
    tail.resize(std::min(tail.size(), tail.rfind(words)));
    const std::string begun = with_reasoning_inline(prefix).content;
    begun_.append(begun.starts_with("<think>") ? "" : syntax_.left_open(tail), -1);
    begun_.append(detail::repair_utf8(begun), -1);
  }

  /// The whole turn, with its thinking and its tool calls taken out of the text. A malformed call
  /// is kept, with an `error`. Calls inside thinking are not calls.
  Message message(View<const Token> reply) const {
    return message_of(marked(reply), !tools_.empty());
  }

  /// The same for a reply as text, which `end` then ended. It has calls even without tools.
  Message message(std::string_view reply, Token end) const {
    const std::string_view last = tokenizer_.bytes(end);
    reply.remove_suffix(reply.ends_with(last) ? last.size() : 0);
    detail::MarkedTurn turn = begun_;
    const std::string whole = detail::repair_utf8(reply);
    std::string_view rest = whole;
    for (const Token token : tokenizer_.encode(whole)) {  // Decoding them may give other text.
      const std::string_view bytes = tokenizer_.bytes(token);
      if (const std::size_t at =
              detail::is_hidden(tokenizer_, token) ? rest.find(bytes) : rest.npos;
          at != rest.npos) {
        turn.append(rest.substr(0, at), 0);
        turn.append(bytes, 0, true);
        rest.remove_prefix(at + bytes.size());
      }
    }
    turn.append(rest, 0);
    turn.append(detail::repair_utf8(last), 0, true);
    return message_of(turn, true);
  }

  /// The whole turn as a reward sees it. Whatever the model's own marks are, its thinking is
  /// between <think> and </think>. Calls are as it wrote them. Of other special tokens, only tags
  /// such as <answer> are left.
  TurnText text(View<const Token> reply) const {
    const detail::MarkedTurn turn = marked(reply);
    detail::MarkedTurn clean;
    const auto add_mark = [&](std::size_t begin, std::size_t end, std::string_view usual) {
      if (std::string_view(turn.text).substr(begin, end - begin).find(usual) != usual.npos) {
        clean.copy(turn, begin, end);
      } else {
        clean.append(usual, turn.owners[std::min(begin, turn.owners.size() - 1)]);
      }
    };
    const std::size_t written = turn.shown_length();
    for (const detail::ReplyRegion& region : regions(turn, true)) {
      if (region.field->part == detail::ReplyPart::calls) {
        clean.copy(turn, region.outer_begin, std::min(region.outer_end, written), true);
        continue;
      }
      const bool thinks = region.field->part == detail::ReplyPart::thinking;
      if (thinks) {
        add_mark(region.outer_begin, region.begin, "<think>");
      }
      clean.copy(turn, region.begin, region.end);
      if (thinks && region.outer_end > region.end) {
        add_mark(region.end, region.outer_end, "</think>");
      }
    }
    return {std::move(clean.text), std::move(clean.owners)};
  }

 private:
  friend class ReplyStream;

  detail::MarkedTurn marked(View<const Token> reply) const {
    detail::MarkedTurn turn = begun_;
    turn.append(tokenizer_, reply, continues_ || !turn.text.empty());
    return turn;
  }

  std::vector<detail::ReplyRegion> regions(const detail::MarkedTurn& turn, bool calls,
                                           bool finished = true) const {
    std::vector<detail::ReplyRegion> found =
        syntax_.regions(turn.text, {finished, calls, turn.shown_length()});
    for (detail::ReplyRegion& region : found) {
      for (ToolCall& call : region.calls) {
        if (region.field->parser.is_untyped()) {
          detail::type_arguments(call, tools_);
        }
      }
    }
    return found;
  }

  Message message_of(const detail::MarkedTurn& turn, bool calls) const {
    Message message{.role = "assistant"};
    for (const detail::ReplyRegion& region : regions(turn, calls)) {
      message.tool_calls.insert(message.tool_calls.end(), region.calls.begin(), region.calls.end());
      if (region.calls.empty()) {
        detail::MarkedTurn stretch;
        stretch.copy(turn, region.begin, region.end);
        detail::add_text(message, *region.field, stretch, false);
      }
    }
    return message;
  }

  ReplySyntax syntax_;
  Tokenizer tokenizer_;
  std::vector<ToolSpec> tools_;
  bool continues_;
  detail::MarkedTurn begun_;
};

}  // namespace cohort
