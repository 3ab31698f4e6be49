// Turns a conversation into the token ids that a model's chat template would give.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/chat_formats.hpp"
#include "cohort/text/chat_layout.hpp"
#include "cohort/text/message.hpp"
#include "cohort/text/tokenizer.hpp"

namespace cohort {

inline std::vector<std::string_view> renderer_names() {
  std::vector<std::string_view> names;
  for (const detail::ChatFormat& format : detail::kChatFormats) {
    names.push_back(format.name);
  }
  return names;
}

/// The tokens of a conversation, and which of them the assistant wrote.
struct MaskedTokens {
  std::vector<Token> tokens{};
  std::vector<std::uint8_t> mask{};  ///< One for each token: 1 in a reply and on its end of turn.
};

/// Cheap to copy, and any number of threads may use one renderer at once.
class ChatRenderer {
 public:
  /// The renderer called `name`, such as "qwen2.5". An unknown name is an error that lists the
  /// known ones. The tokenizer must have the format's special tokens.
  ChatRenderer(Tokenizer tokenizer, std::string_view name)
      : tokenizer_(std::move(tokenizer)), format_(&format_named(name)) {
    for (const std::string_view marker : detail::markers(*format_)) {
      const std::vector<Token> tokens = tokenizer_.encode(marker);
      require(tokens.size() == 1 && tokenizer_.is_special(tokens[0]), "the chat renderer '", name,
              "' needs the special token ", marker,
              ", which the tokenizer lacks; choose the renderer of this model's family");
    }
  }

  /// The ids of transformers' `apply_chat_template`, except that the text of a special token
  /// inside a message stays text, so that no message can end its turn or forge another.
  std::vector<Token> render(const std::vector<Message>& messages,
                            const RenderOptions& options = {}) const {
    require(!messages.empty(), "a conversation needs at least one message");
    check(messages, options);
    return tokenizer_.encode_parts(detail::ChatLayout(*format_, options).whole(messages));
  }

  /// The ids to append to a sampled reply whose last token is `last`: an end of turn unless `last`
  /// is one, the `messages` of tools and users, and the generation prompt. So the reply itself is
  /// never encoded again, and no earlier turn is rewritten.
  std::vector<Token> render_after(Token last, const std::vector<Message>& messages,
                                  const RenderOptions& options = {}) const {
    check(messages, options);
    require(std::ranges::none_of(messages, is_reply),
            "only the model writes as the assistant; use the role user, tool or system");
    std::vector<Token> tokens =
        tokenizer_.encode_parts(detail::ChatLayout(*format_, options).following(messages));
    // Llama 3.1 may end a tool call with its end of message.
    if (last != end_of_turn() && !(format_->llama && last == tokenizer_.find("<|eom_id|>"))) {
      tokens.insert(tokens.begin(), end_of_turn());
    }
    return tokens;
  }

  /// A conversation for SFT or DPO, with the ids that an episode with these replies would have:
  /// each reply is encoded alone after its generation prompt, and keeps its thinking. The ids end
  /// with the last reply, and `add_generation_prompt` is not read.
  MaskedTokens render_masked(const std::vector<Message>& messages,
                             RenderOptions options = {}) const {
    check(messages, options);
    auto reply = std::ranges::find_if(messages, is_reply);
    require(reply != messages.end() && reply != messages.begin(),
            "a conversation to train on needs an assistant message, after another message");
    options.add_generation_prompt = true;
    MaskedTokens result;
    const auto append = [&](const std::vector<Token>& tokens, std::uint8_t trained) {
      result.tokens.insert(result.tokens.end(), tokens.begin(), tokens.end());
      result.mask.resize(result.tokens.size(), trained);
    };
    append(render({messages.begin(), reply}, options), 0);
    while (reply != messages.end()) {
      const std::string text = detail::ChatLayout(*format_, options).reply(*reply);
      append(tokenizer_.encode(text, {.special_as_text = true}), 1);
      append({end_of_turn()}, 1);
      const auto next = std::find_if(reply + 1, messages.end(), is_reply);
      if (next != messages.end()) {
        append(render_after(end_of_turn(), {reply + 1, next}, options), 0);
      }
      reply = next;
    }
    return result;
  }

  /// A model's reply as a message, with its tool calls taken out of the text. A malformed call is
  /// kept, with an `error`. Calls inside Qwen3's thinking are not calls.
  Message parse_reply(std::string_view text) const {
    if (format_->tools == detail::ToolStyle::llama) {
      return detail::read_llama_reply(text);
    }
    std::size_t thinking = 0;
    if (format_->prompt == detail::ThinkingPrompt::always ||
        (format_->prompt == detail::ThinkingPrompt::optional &&
         detail::trim_left(text, detail::is_space).starts_with(detail::kThinkOpen))) {
      thinking = text.find(detail::kThinkClose);
    }
    return detail::read_hermes_reply(text, thinking);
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
    fail("unknown chat renderer '", name, "'; choose one of: ", join_names(renderer_names()));
  }

  static bool is_reply(const Message& message) { return message.role == "assistant"; }

  void check(const std::vector<Message>& messages, const RenderOptions& options) const {
    require(options.enable_thinking || format_->prompt != detail::ThinkingPrompt::always,
            "the chat renderer '", name(), "' always thinks; leave enable_thinking on");
    for (std::size_t i = 0; i < messages.size(); ++i) {
      const std::string& role = messages[i].role;
      const std::string what = concat("message ", i + 1);
      require(role == "system" || role == "user" || role == "assistant" || role == "tool", what,
              " has the role '", role, "'; use system, user, assistant or tool");
      detail::require_utf8(messages[i].content, what);
      for (const ToolCall& call : messages[i].tool_calls) {
        require(role == "assistant", what, " has tool_calls, but is not the assistant's");
        require(call.error.empty(), what, " has a malformed tool call: ", call.error);
      }
    }
  }

  Tokenizer tokenizer_;
  const detail::ChatFormat* format_;
};

}  // namespace cohort
