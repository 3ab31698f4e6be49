// Turns rows of data into token ids.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/text/folder.hpp"

namespace cohort {

struct RowEncoderOptions {
  std::string renderer{};  ///< the chat renderer's name; empty goes by the folder's template
  RenderOptions render{};
};

/// A row holds exactly one of `tokens` and `text`, which are taken as they are, `prompt`, which is
/// one user message, and `messages`. The chat template is looked at only when a row needs it.
class RowEncoder {
 public:
  explicit RowEncoder(std::filesystem::path model_folder, RowEncoderOptions options = {})
      : folder_(std::move(model_folder)), options_(std::move(options)) {
    if (!options_.renderer.empty()) {
      renderer();
    }
  }

  /// The ids for a model to continue: a conversation ends with the opening of its reply.
  std::vector<Token> prompt(const Json& row, const std::string& where) {
    return encode(row, where, true);
  }

  /// The ids of the row, and nothing after them.
  std::vector<Token> transcript(const Json& row, const std::string& where) {
    return encode(row, where, false);
  }

  const Tokenizer& tokenizer() {
    if (!tokenizer_) {
      tokenizer_ = load_tokenizer(folder_);
    }
    return *tokenizer_;
  }

 private:
  const ChatRenderer& renderer() {
    if (!renderer_) {
      renderer_ = load_chat_renderer(folder_, tokenizer(), options_.renderer);
    }
    return *renderer_;
  }

  std::vector<Token> encode(const Json& row, const std::string& where, bool for_reply) {
    std::string key;
    for (const char* candidate : {"tokens", "text", "prompt", "messages"}) {
      if (detail::find_field(row, candidate, where) != nullptr) {
        detail::require(key.empty(), where, ": the row has both '", key, "' and '", candidate,
                        "'; keep one");
        key = candidate;
      }
    }
    detail::require(!key.empty(), where,
                    ": the row needs one of prompt, messages, text and tokens");
    if (key == "tokens") {
      return detail::field<std::vector<Token>>(row, key, where);
    }
    if (key == "text") {
      return tokenizer().encode(detail::field<std::string>(row, key, where));
    }
    const ChatRenderer& chat = renderer();
    RenderOptions render = options_.render;
    render.add_generation_prompt = for_reply;
    if (key == "prompt" && !row.at(key).is_array()) {  // verl and TRL put messages there too
      return chat.render({{"user", detail::field<std::string>(row, key, where)}}, render);
    }
    try {
      return chat.render(messages_from_json(row.at(key)), render);
    } catch (const InputError& error) {
      detail::fail(where, ": ", error.what());
    }
  }

  std::filesystem::path folder_;
  RowEncoderOptions options_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatRenderer> renderer_;
};

}  // namespace cohort
