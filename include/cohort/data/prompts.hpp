// Turns rows of data into token ids: prompts to continue, and examples to learn from.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/data/row.hpp"
#include "cohort/data/template_options.hpp"
#include "cohort/experience/experience.hpp"
#include "cohort/text/model_text.hpp"

namespace cohort {
namespace detail {

/// Calls `f`, and puts the row's place before what it finds wrong.
template <class F>
auto at_row(const Row& row, const F& f) {
  return with_place(f, row.where(), ": ");
}

/// A message that opens as a template would has been through one, and must not get a second.
inline void refuse_templated(const Row& row, const Message& message) {
  const std::string_view text = trim_left(message.content, is_space);
  for (const std::string_view opening :
       {"<|im_start|>system\n", "<|im_start|>user\n", "<|begin_of_text|><|start_header_id|>",
        "<|start_header_id|>system", "<|start_header_id|>user", "<s>[INST]", "<s> [INST]",
        "<bos><start_of_turn>", "<start_of_turn>user\n", "<|system|>\n", "<|user|>\n",
        "<\uFF5Cbegin\u2581of\u2581sentence\uFF5C>"}) {
    require(message.role == "tool" || !text.starts_with(opening), row.where(),
            ": a message opens with ", opening,
            ", so it has been through a chat template; give it as 'text', which takes none");
  }
}

inline void refuse_reasoning(const Row& row, const std::vector<Message>& messages) {
  for (const Message& message : messages) {
    const std::string text = with_reasoning_inline(message).content;
    const std::size_t close = text.find(kThinkClose);
    const std::string_view thought = trim(std::string_view(text).substr(0, close), is_space);
    require(message.role != "assistant" || !message.trained || close == text.npos ||
                thought == kThinkOpen,
            row.where(), ": the row turns thinking off, but a reply has reasoning; remove one");
  }
}

}  // namespace detail

struct RowEncoderOptions {
  std::string renderer{};           ///< a name or a file, as `load_chat_renderer` takes it
  RenderOptions render{};           ///< a row's own `tools` and `chat_template_kwargs` win over it
  std::filesystem::path adapter{};  ///< a PEFT folder, whose own tokenizer and template win
  EndOfTurn end_of_turn = EndOfTurn::known;
};

/// The conversation of a canonical row. It is empty for a row of `text` or `tokens`.
inline std::vector<Message> messages_of(const Row& row) {
  if (find_field(row.fields, "prompt", row.where()) != nullptr) {
    return {{"user", field<std::string>(row.fields, "prompt", row.where())}};
  }
  const OrderedJson messages = row.in_order("messages");
  return messages.is_null() ? std::vector<Message>()
                            : detail::at_row(row, [&] { return messages_from_json(messages); });
}

/// Encodes canonical rows, as `load_dataset` gives them. `tokens` are taken as they are, `text`
/// gets the tokenizer's beginning token, and `prompt` and `messages` go through the chat template.
class RowEncoder {
 public:
  explicit RowEncoder(std::filesystem::path model_folder, RowEncoderOptions options = {})
      : RowEncoder(ModelText(std::move(model_folder),
                             {options.renderer, options.adapter, options.end_of_turn}),
                   options.render) {}

  RowEncoder(ModelText text, RenderOptions render)
      : text_(std::move(text)), render_(std::move(render)) {}

  ModelText& text() { return text_; }
  const Tokenizer& tokenizer() { return text_.tokenizer(); }
  const ChatRenderer& renderer() { return text_.renderer(); }

  /// The renderer, if it was named or a row has needed it.
  const std::optional<ChatRenderer>& renderer_in_use() const { return text_.renderer_in_use(); }

  /// The row's conversation as the renderer is given it, for an episode.
  std::vector<Message> messages(const Row& row) { return tidy(row, messages_of(row)); }

  RenderOptions render_options(const Row& row) const { return detail::options_of(row, render_); }

  /// The ids for a model to continue: a conversation ends with the opening of its reply.
  std::vector<Token> prompt(const Row& row) { return encode(row, true); }

  /// The ids of the row, and nothing after them.
  std::vector<Token> transcript(const Row& row) { return encode(row, false); }

  /// An example for SFT. In a conversation it trains the assistant's messages that are not masked,
  /// and `response` after them. After `text` or `tokens` it trains `response`, or without one the
  /// text itself. Any text ends with an end token.
  Experience example(const Row& row) {
    return example(row, messages(row), reply_of(row, "response"));
  }

  /// The two rows of an example for DPO, which train only `chosen` and `rejected`.
  std::array<Experience, 2> pair(const Row& row) {
    std::vector<Message> prompt = messages(row);
    for (Message& message : prompt) {
      message.trained = false;
    }
    std::array<Experience, 2> both;
    for (const bool chosen : {true, false}) {
      const char* key = chosen ? "chosen" : "rejected";
      const std::vector<Message> reply = reply_of(row, key);
      require(!reply.empty(), row.where(), ": '", key, "' is missing");
      Experience& one = both[chosen ? 0 : 1];
      one = example(row, prompt, reply);
      if (std::ranges::count(one.action_mask, 0) == 0) {
        one.action_mask.clear();
      }
      one.preference = chosen ? Preference::chosen : Preference::rejected;
    }
    return both;
  }

  /// The messages of a canonical row's `response`, `chosen` or `rejected`, if it has that.
  static std::vector<Message> reply_of(const Row& row, const char* key) {
    const OrderedJson value = row.in_order(key);
    if (value.is_null()) {
      return {};
    }
    if (value.is_array()) {
      return detail::at_row(row, [&] { return messages_from_json(value); });
    }
    return {{"assistant", field<std::string>(row.fields, key, row.where())}};
  }

 private:
  // Reasoning stays where the template has no place for it, and a reply's own end token goes,
  // since the template writes one.
  std::vector<Message> tidy(const Row& row, std::vector<Message> messages) {
    for (Message& message : messages) {
      if (message.role != "assistant") {
        detail::refuse_templated(row, message);
        continue;
      }
      if (!renderer().thinks()) {
        message = with_reasoning_inline(std::move(message));
      }
      const std::string_view text = detail::trim_right(message.content, detail::is_space);
      if (const std::size_t size = end_token_size(text); size > 0) {
        message.content.resize(text.size() - size);
        for (TextSpan& span : message.untrained) {
          span.end = std::min(span.end, message.content.size());
        }
      }
    }
    return messages;
  }

  /// The bytes of the end token that the text ends with, or 0.
  std::size_t end_token_size(std::string_view text) {
    if (!ends_) {
      ends_ = text_.end_tokens();
    }
    std::vector<Token> ends = renderer_in_use() ? renderer().end_tokens() : std::vector<Token>();
    ends.insert(ends.end(), ends_->begin(), ends_->end());
    for (const Token token : ends) {
      if (tokenizer().is_special(token) && text.ends_with(tokenizer().bytes(token))) {
        return tokenizer().bytes(token).size();
      }
    }
    return 0;
  }

  std::vector<Token> encode(const Row& row, bool for_reply) {
    const std::vector<Message> turns = messages(row);
    if (turns.empty()) {
      return row.fields.contains("text")
                 ? tokenizer().encode(field<std::string>(row.fields, "text", row.where()),
                                      {.begin_once = true})
                 : field<std::vector<Token>>(row.fields, "tokens", row.where());
    }
    require(!for_reply || turns.back().role != "assistant" || turns.back().prefix, row.where(),
            ": the conversation ends with the assistant's reply; set preprocessor to chat to take "
            "it off, or mode to sft to learn it, or give it \"prefix\": true to go on with it");
    const ChatRenderer& chat = renderer();
    RenderOptions render = render_options(row);
    render.add_generation_prompt = for_reply;
    return detail::at_row(row, [&] { return chat.render(turns, render); });
  }

  Experience example(const Row& row, std::vector<Message> turns,
                     const std::vector<Message>& reply) {
    MaskedTokens masked;
    if (turns.empty()) {
      masked = plain_example(row, reply);
    } else {
      std::ranges::move(tidy(row, reply), std::back_inserter(turns));
      require(std::ranges::count(turns, "assistant", &Message::role) > 0, row.where(),
              ": the row has no reply to learn; name its column as columns.response");
      const ChatRenderer& chat = renderer();
      const RenderOptions render = render_options(row);
      if (!detail::forbids_thinking(render_) &&
          detail::at_row(row, [&] { return chat.skips_thinking(render); })) {
        detail::refuse_reasoning(row, turns);
      }
      masked = detail::at_row(row, [&] { return chat.render_masked(turns, render); });
    }
    const auto first =
        std::find(masked.mask.begin() + (masked.mask.empty() ? 0 : 1), masked.mask.end(), 1);
    require(first != masked.mask.end(), row.where(),
            ": there is nothing to learn; an example needs a token, and a trained one after it");
    Experience made{.tokens = std::move(masked.tokens),
                    .prompt_length = first - masked.mask.begin()};
    if (!turns.empty() || std::find(first, masked.mask.end(), 0) != masked.mask.end()) {
      made.action_mask.assign(first, masked.mask.end());
    }
    return made;
  }

  MaskedTokens plain_example(const Row& row, const std::vector<Message>& reply) {
    MaskedTokens masked;
    const auto append = [&](const std::vector<Token>& tokens, bool trained) {
      masked.tokens.insert(masked.tokens.end(), tokens.begin(), tokens.end());
      masked.mask.resize(masked.tokens.size(), trained);
    };
    const auto append_text = [&](const std::string& text, bool continues, bool trained) {
      EncodeOptions options{.begin_once = masked.tokens.empty(), .continues = continues};
      if (!masked.tokens.empty()) {
        options.after = masked.tokens.back();
      }
      append(tokenizer().encode(text, options), trained);
    };
    const bool is_text = row.fields.contains("text");
    if (is_text && reply.empty() && row.fields.contains("segments")) {  // they write their own end
      bool begun = false;
      for (const Json& segment : field<std::vector<Json>>(row.fields, "segments", row.where())) {
        const auto text = field<std::string>(segment, "text", row.where());
        append_text(text, begun, field<bool>(segment, "label", row.where()));
        begun = begun || !text.empty();
      }
      return masked;
    }
    append(encode(row, false), reply.empty());
    if (!is_text && reply.empty()) {
      masked.mask =
          field<std::vector<std::uint8_t>>(row.fields, "loss_mask", row.where(), masked.mask);
      require(masked.mask.size() == masked.tokens.size(), row.where(),
              ": 'loss_mask' must be as long as 'tokens'");
      return masked;
    }
    std::string last = is_text ? field<std::string>(row.fields, "text", row.where()) : "";
    if (!reply.empty()) {
      const bool continues = !is_text || !last.empty();
      last = reply[0].content;
      require(reply.size() == 1 && reply[0] == Message{"assistant", last}, row.where(),
              ": a reply with tool calls or several messages needs a prompt or messages before it");
      require(!masked.tokens.empty(), row.where(), ": a reply needs a token before it");
      append_text(last, continues, true);
    }
    const Token end = text_.end_of_text();
    const std::string_view text = detail::trim_right(last, detail::is_space);
    if (end_token_size(text) == 0 && masked.tokens.back() != end) {
      append({end}, true);
    }
    return masked;
  }

  ModelText text_;
  RenderOptions render_;
  std::optional<std::vector<Token>> ends_;
};

}  // namespace cohort
