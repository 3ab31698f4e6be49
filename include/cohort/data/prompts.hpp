// Turns rows of data into token ids: prompts to continue, and examples to learn from.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/data/row.hpp"
#include "cohort/experience/experience.hpp"
#include "cohort/text/folder.hpp"

namespace cohort {
namespace detail {

/// Calls `f`, and puts the row's place before what it finds wrong.
template <class F>
auto at_row(const Row& row, const F& f) {
  try {
    return f();
  } catch (const InputError& error) {
    fail(row.where(), ": ", error.what());
  }
}

}  // namespace detail

struct RowEncoderOptions {
  std::string renderer{};  ///< the chat renderer's name; empty goes by the folder's template
  RenderOptions render{};  ///< a row's own `tools` replace its tools
};

/// The conversation of a canonical row. It is empty for a row of `text` or `tokens`.
inline std::vector<Message> messages_of(const Row& row) {
  if (find_field(row.fields, "prompt", row.where()) != nullptr) {
    return {{"user", field<std::string>(row.fields, "prompt", row.where())}};
  }
  const Json* messages = find_field(row.fields, "messages", row.where());
  return messages == nullptr ? std::vector<Message>()
                             : detail::at_row(row, [&] { return messages_from_json(*messages); });
}

/// Encodes canonical rows, as `load_dataset` gives them. `tokens` and `text` are taken as they are,
/// and `prompt` and `messages` go through the chat template. A model's tokenizer and template are
/// read only when a row needs them.
class RowEncoder {
 public:
  explicit RowEncoder(std::filesystem::path model_folder, RowEncoderOptions options = {})
      : folder_(std::move(model_folder)), options_(std::move(options)) {
    if (!options_.renderer.empty()) {
      renderer();
    }
  }

  const Tokenizer& tokenizer() {
    if (!tokenizer_) {
      tokenizer_ = load_tokenizer(folder_);
    }
    return *tokenizer_;
  }

  const ChatRenderer& renderer() {
    if (!renderer_) {
      renderer_ = load_chat_renderer(folder_, tokenizer(), options_.renderer);
    }
    return *renderer_;
  }

  /// The renderer, if it was named or a row has needed it.
  const std::optional<ChatRenderer>& renderer_in_use() const { return renderer_; }

  /// The ids for a model to continue: a conversation ends with the opening of its reply.
  std::vector<Token> prompt(const Row& row) { return encode(row, true); }

  /// The ids of the row, and nothing after them.
  std::vector<Token> transcript(const Row& row) { return encode(row, false); }

  /// An example for SFT. In a conversation it trains each assistant's message, and `response` as
  /// one more. After `text` or `tokens` it trains `response`, or without one the text itself.
  Experience example(const Row& row) { return example(row, reply_of(row, "response")); }

  /// The two rows of an example for DPO, which train only `chosen` and `rejected`.
  std::array<Experience, 2> pair(const Row& row) {
    std::array<Experience, 2> both;
    for (const bool chosen : {true, false}) {
      const char* key = chosen ? "chosen" : "rejected";
      Experience& one = both[chosen ? 0 : 1];
      one = example(row, field<std::string>(row.fields, key, row.where()));
      const auto gap = std::find(one.action_mask.rbegin(), one.action_mask.rend(), 0);
      one.prompt_length += one.action_mask.rend() - gap;
      one.action_mask.clear();
      one.preference = chosen ? Preference::chosen : Preference::rejected;
    }
    return both;
  }

 private:
  static std::optional<std::string> reply_of(const Row& row, const char* key) {
    if (find_field(row.fields, key, row.where()) == nullptr) {
      return std::nullopt;
    }
    return field<std::string>(row.fields, key, row.where());
  }

  RenderOptions render_options(const Row& row) const {
    RenderOptions render = options_.render;
    if (const Json* tools = find_field(row.fields, "tools", row.where())) {
      render.tools = tools_from_json(*tools);
    }
    return render;
  }

  std::vector<Token> encode(const Row& row, bool for_reply) {
    const std::vector<Message> messages = messages_of(row);
    if (messages.empty()) {
      return row.fields.contains("text")
                 ? tokenizer().encode(field<std::string>(row.fields, "text", row.where()))
                 : field<std::vector<Token>>(row.fields, "tokens", row.where());
    }
    const ChatRenderer& chat = renderer();
    return detail::at_row(row, [&] {
      RenderOptions render = render_options(row);
      render.add_generation_prompt = for_reply;
      return chat.render(messages, render);
    });
  }

  Experience example(const Row& row, const std::optional<std::string>& reply) {
    std::vector<Message> messages = messages_of(row);
    Experience made;
    if (messages.empty()) {
      made.tokens = encode(row, false);
      if (reply) {
        made.prompt_length = std::ssize(made.tokens);
        std::ranges::copy(tokenizer().encode(*reply), std::back_inserter(made.tokens));
      }
      require(made.prompt_length >= 1 && made.response_length() >= 1, row.where(),
              ": there is nothing to learn; an example needs a token, and one to follow it");
      return made;
    }
    if (reply) {
      messages.push_back({"assistant", *reply});
    }
    const ChatRenderer& chat = renderer();
    MaskedTokens masked =
        detail::at_row(row, [&] { return chat.render_masked(messages, render_options(row)); });
    const auto first = std::find(masked.mask.begin(), masked.mask.end(), 1);
    made.tokens = std::move(masked.tokens);
    made.prompt_length = first - masked.mask.begin();
    made.action_mask.assign(first, masked.mask.end());
    return made;
  }

  std::filesystem::path folder_;
  RowEncoderOptions options_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatRenderer> renderer_;
};

}  // namespace cohort
