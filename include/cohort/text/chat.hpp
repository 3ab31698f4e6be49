// Turns a conversation into the token ids that a model's chat template would give.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/chat/formats.hpp"
#include "cohort/text/chat/jinja.hpp"
#include "cohort/text/chat/layout.hpp"
#include "cohort/text/chat/message.hpp"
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
    end_of_turn_ = marker();
  }

  /// The same, but the assistant's turns end with `token`. A base model has never seen the
  /// template's end of turn, and can only learn to write it through an adapter on its head.
  ChatRenderer ending_replies_with(Token token) const {
    require(!tokenizer_.bytes(token).empty(), "the end token ", token, " is not in the tokenizer");
    ChatRenderer changed = *this;
    changed.end_of_turn_ = token;
    return changed;
  }

  /// The same, but a conversation with tools is an error that gives `reason`.
  ChatRenderer refusing_tools(std::string reason) const {
    ChatRenderer changed = *this;
    changed.no_tools_ = std::move(reason);
    return changed;
  }

  /// The ids of transformers' `apply_chat_template`, except that the text of a special token
  /// inside a message stays text, so that no message can end its turn or forge another.
  std::vector<Token> render(const std::vector<Message>& messages,
                            const RenderOptions& options = {}) const {
    require(!messages.empty(), "a conversation needs at least one message");
    check(messages, options);
    if (!options.add_generation_prompt || !is_begun(messages.back())) {
      return tokenizer_.encode_parts(layout(options).whole(messages));
    }
    require(messages.size() > 1, "a reply that is only begun needs a message before it");
    std::vector<Token> tokens =
        tokenizer_.encode_parts(layout(options).whole({messages.begin(), messages.end() - 1}));
    std::ranges::copy(encode_reply(layout(options).begun(messages.back())),
                      std::back_inserter(tokens));
    return tokens;
  }

  /// The ids to append to a sampled reply whose last token is `last`: an end of turn unless `last`
  /// is one, the `messages` of tools and users, and the generation prompt. So the reply itself is
  /// never encoded again, and no earlier turn is rewritten.
  std::vector<Token> render_after(Token last, const std::vector<Message>& messages,
                                  const RenderOptions& options = {}) const {
    check(messages, options);
    require(std::ranges::none_of(messages, is_reply),
            "only the model writes as the assistant; use the role user, tool or system");
    std::vector<Token> tokens = tokenizer_.encode_parts(layout(options).following(messages));
    // Llama 3.1 may end a tool call with its end of message.
    if (last != end_of_turn() && last != marker() &&
        !(format_->llama && last == tokenizer_.find("<|eom_id|>"))) {
      tokens.insert(tokens.begin(), end_of_turn());
    }
    return tokens;
  }

  /// A conversation for SFT or DPO, with the ids that an episode with these replies would have:
  /// from the first that is trained on, each reply is encoded alone after its generation prompt,
  /// and keeps its thinking. The ids end with the last reply, and `add_generation_prompt` is not
  /// read. A token that reaches into an untrained span is not trained.
  MaskedTokens render_masked(const std::vector<Message>& messages,
                             RenderOptions options = {}) const {
    check(messages, options);
    auto reply = std::ranges::find_if(messages, [](const Message& message) {
      return is_reply(message) && (message.trained || message.prefix);
    });
    require(reply != messages.end() && reply != messages.begin(),
            "a conversation to train on needs an assistant message that is not masked, after "
            "another message");
    options.add_generation_prompt = true;
    MaskedTokens result;
    const auto append = [&](const std::vector<Token>& tokens, std::uint8_t trained) {
      result.tokens.insert(result.tokens.end(), tokens.begin(), tokens.end());
      result.mask.resize(result.tokens.size(), trained);
    };
    append(render({messages.begin(), reply}, options), 0);
    while (reply != messages.end()) {
      const bool goes_on = is_begun(*reply) && reply + 1 != messages.end() && is_reply(reply[1]);
      if (goes_on) {
        append(encode_reply(layout(options).begun(*reply++)), 0);
      }
      const std::string text =
          goes_on ? detail::ChatLayout::rest(*reply) : layout(options).reply(*reply);
      const std::size_t first = result.tokens.size();
      append(encode_reply(text), reply->trained);
      mask_spans(*reply, text, first, result);
      append({end_of_turn()}, reply->trained);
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

  /// Whether the template has a place of its own for `reasoning_content`.
  bool thinks() const { return format_->prompt != detail::ThinkingPrompt::none; }

  /// Whether the generation prompt ends inside a <think> block.
  bool opens_thinking() const { return format_->prompt == detail::ThinkingPrompt::always; }

  /// The token with which the model ends its turn.
  Token end_of_turn() const { return end_of_turn_; }

  /// That token, and the template's own if it is another. Either ends a reply.
  std::vector<Token> end_tokens() const {
    return end_of_turn_ == marker() ? std::vector{marker()} : std::vector{end_of_turn_, marker()};
  }

  /// A Jinja template that renders the same text, for other programs. `load_chat_renderer` knows
  /// it.
  std::string chat_template() const {
    return detail::jinja_template(*format_, tokenizer_.bytes(end_of_turn_));
  }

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
  static bool is_begun(const Message& message) { return is_reply(message) && message.prefix; }

  Token marker() const { return tokenizer_.encode(detail::markers(*format_).back())[0]; }

  detail::ChatLayout layout(const RenderOptions& options) const {
    return {*format_, options, tokenizer_.bytes(end_of_turn_)};
  }

  // A model writes tags such as <think> as their tokens. No other special token is the reply's.
  std::vector<Token> encode_reply(const std::string& text) const {
    std::vector<Token> tokens = tokenizer_.encode(text);
    const bool forges = std::ranges::any_of(tokens, [&](Token token) {
      return tokenizer_.is_special(token) && !tokenizer_.is_tag(token);
    });
    return forges ? tokenizer_.encode(text, {.special_as_text = true}) : tokens;
  }

  // The tokens from `first` on are those of `text`, which holds the reply's content.
  void mask_spans(const Message& reply, const std::string& text, std::size_t first,
                  MaskedTokens& masked) const {
    if (reply.untrained.empty()) {
      return;
    }
    const std::string_view core = detail::trim(reply.content, detail::is_space);
    const std::size_t calls = detail::hermes_calls(reply.tool_calls, false).size();
    const std::size_t found =
        text.rfind(core, text.size() - std::min(text.size(), calls + core.size()));
    const auto own = view(masked.tokens).slice(first, masked.tokens.size() - first);
    require(found != std::string::npos && tokenizer_.decode(own) == text,
            "a reply has parts that are not trained, but the template or the tokenizer rewrites "
            "it; give its thinking as reasoning_content, and its text in normal form");
    Index at = (core.data() - reply.content.data()) - static_cast<Index>(found);  // in the content
    auto span = reply.untrained.begin();
    for (std::size_t i = first; i < masked.tokens.size(); ++i) {
      while (span != reply.untrained.end() && std::cmp_less_equal(span->end, at)) {
        ++span;
      }
      at += std::ssize(tokenizer_.bytes(masked.tokens[i]));
      if (span != reply.untrained.end() && std::cmp_less(span->begin, at)) {
        masked.mask[i] = 0;
      }
    }
  }

  void check(const std::vector<Message>& messages, const RenderOptions& options) const {
    require(options.enable_thinking || format_->prompt != detail::ThinkingPrompt::always,
            "the chat renderer '", name(), "' always thinks; leave enable_thinking on");
    require(options.tools.empty() || no_tools_.empty(), no_tools_);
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
  Token end_of_turn_ = 0;
  std::string no_tools_;
};

}  // namespace cohort
