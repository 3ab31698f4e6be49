// Turns a conversation into the token ids that a model's chat template would give.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/chat_formats.hpp"
#include "cohort/text/message.hpp"
#include "cohort/text/tokenizer.hpp"

namespace cohort {

/// Cheap to copy, and any number of threads may use one renderer at once.
class ChatRenderer {
 public:
  /// The renderer called `name`, such as "qwen2.5". An unknown name is an error that lists the
  /// known ones. The tokenizer must have the format's special tokens.
  ChatRenderer(Tokenizer tokenizer, std::string_view name)
      : tokenizer_(std::move(tokenizer)), format_(&format_named(name)) {
    for (const std::string_view marker : detail::markers(*format_)) {
      const std::vector<Token> tokens = tokenizer_.encode(marker);
      detail::require(tokens.size() == 1 && tokenizer_.is_special(tokens[0]), "the chat renderer '",
                      name, "' needs the special token ", marker,
                      ", which the tokenizer lacks; choose the renderer of this model's family");
    }
  }

  /// The ids of transformers' `apply_chat_template`, except that the text of a special token
  /// inside a message stays text, so that no message can end its turn or forge another.
  std::vector<Token> render(const std::vector<Message>& messages,
                            const RenderOptions& options = {}) const {
    check(messages);
    detail::require(options.enable_thinking || format_->prompt != detail::ThinkingPrompt::kAlways,
                    "the chat renderer '", name(), "' always thinks; leave enable_thinking on");
    const auto lay_out = format_->llama ? detail::lay_out_llama : detail::lay_out_chatml;
    return tokenizer_.encode_parts(lay_out(*format_, messages, options));
  }

  std::string_view name() const { return format_->name; }

  /// The token with which the model ends its turn.
  Token end_of_turn() const { return tokenizer_.encode(detail::markers(*format_).back())[0]; }

 private:
  static const detail::ChatFormat& format_named(std::string_view name) {
    for (const detail::ChatFormat& format : detail::kChatFormats) {
      if (format.name == name) {
        return format;
      }
    }
    detail::fail("unknown chat renderer '", name,
                 "'; choose one of: ", detail::chat_format_names());
  }

  static void check(const std::vector<Message>& messages) {
    detail::require(!messages.empty(), "a conversation needs at least one message");
    for (std::size_t i = 0; i < messages.size(); ++i) {
      const std::string& role = messages[i].role;
      detail::require(role == "system" || role == "user" || role == "assistant", "message ", i + 1,
                      " has the role '", role, "'; use system, user or assistant");
      detail::require_utf8(messages[i].content, detail::concat("message ", i + 1));
    }
  }

  Tokenizer tokenizer_;
  const detail::ChatFormat* format_;
};

}  // namespace cohort
