// The tokenizer, chat template and end tokens of a model, as an adapter on it was trained.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/text/end_tokens.hpp"
#include "cohort/text/folder.hpp"

namespace cohort {
namespace detail {

inline constexpr const char* kTokenizerFiles[] = {"tokenizer.json", "tokenizer_config.json",
                                                  "special_tokens_map.json", "added_tokens.json"};

}  // namespace detail

/// Which token ends the assistant's turns.
enum class EndOfTurn : std::uint8_t {
  as_template,  ///< the template's
  known,        ///< the template's if the model ends with it, and otherwise its end of text
  end_of_text,
};

struct ModelTextOptions {
  std::string renderer{};           ///< the chat renderer's name; empty goes by the template
  std::filesystem::path adapter{};  ///< a PEFT folder, whose own tokenizer and template win
  EndOfTurn end_of_turn = EndOfTurn::as_template;
};

/// Each part is read when it is first needed, so a model without it serves whatever does not.
/// Copies share the tokenizer's tables.
class ModelText {
 public:
  explicit ModelText(std::filesystem::path model_folder, ModelTextOptions options = {})
      : folder_(std::move(model_folder)), options_(std::move(options)) {
    if (!options_.renderer.empty()) {
      renderer();
    }
  }

  bool has_tokenizer() const { return detail::is_there(tokenizer_folder() / "tokenizer.json"); }

  const Tokenizer& tokenizer() {
    if (!tokenizer_) {
      tokenizer_ = load_tokenizer(tokenizer_folder());
    }
    return *tokenizer_;
  }

  const ChatRenderer& renderer() {
    if (!renderer_) {
      renderer_ = load_renderer();
    }
    return *renderer_;
  }

  /// The renderer, if it was named or has been needed.
  const std::optional<ChatRenderer>& renderer_in_use() const { return renderer_; }

  /// The token that ends a plain text: the tokenizer's, if the model stops there.
  Token end_of_text() {
    if (!end_of_text_) {
      const std::vector<Token> ends = detail::read_end_tokens(folder_);
      const std::optional<Token> named = named_end();
      require(named || !ends.empty(), folder_.string(),
              " names no end token; set eos_token_id in its config.json");
      end_of_text_ =
          named && (ends.empty() || std::ranges::count(ends, *named) > 0) ? *named : ends[0];
    }
    return *end_of_text_;
  }

  /// Whatever ends a reply: the model's end tokens, and the end of turn of a template that is in
  /// use or that the adapter was trained with.
  std::vector<Token> end_tokens() {
    std::vector<Token> tokens = detail::read_end_tokens(folder_);
    if (const std::optional<ChatRenderer> chat = renderer_ ? renderer_ : adapters_renderer()) {
      detail::add_tokens(tokens, chat->end_tokens());
    }
    return tokens;
  }

  /// Writes into an adapter's folder whatever is needed to use it as it is used here: the template,
  /// and a tokenizer that is not the model's.
  void save_with_adapter(const std::filesystem::path& folder) {
    if (tokenizer_folder() != folder_) {
      copy_files(tokenizer_folder(), folder);
    }
    if (const std::string text = template_in_use(); !text.empty()) {
      write_file_atomically(folder / kTemplateFile, text);
    }
  }

  /// Writes the tokenizer and the templates into the folder of a merged model.
  void save_with_model(const std::filesystem::path& folder) {
    copy_files(tokenizer_folder(), folder);
    const std::string own = detail::read_chat_template(folder_);
    const std::string used = template_in_use();
    const std::string text = used.empty() ? own : used;
    const std::string for_tools =
        text == own ? detail::read_chat_template(folder_, "tool_use") : "";
    if (!text.empty()) {
      write_file_atomically(folder / kTemplateFile, text);
    }
    if (!for_tools.empty()) {
      write_file_atomically(folder / "additional_chat_templates/tool_use.jinja", for_tools);
    }
    const std::optional<ChatRenderer> chat = renderer_ ? renderer_ : adapters_renderer();
    Json config = detail::read_tokenizer_config(folder);
    const Json before = config;
    if (text != own && config.contains("chat_template")) {
      config["chat_template"] = text;
    }
    if (chat && std::ranges::count(detail::read_end_tokens(folder_), chat->end_of_turn()) == 0) {
      config["eos_token"] = tokenizer().bytes(chat->end_of_turn());
    }
    if (config != before) {
      write_file_atomically(folder / "tokenizer_config.json", config.dump(2) + "\n");
    }
  }

 private:
  static void copy_files(const std::filesystem::path& from, const std::filesystem::path& to) {
    for (const char* name : detail::kTokenizerFiles) {
      if (detail::is_there(from / name)) {
        write_file_atomically(to / name, read_file(from / name));
      }
    }
  }

  const std::filesystem::path& tokenizer_folder() const {
    const bool own =
        !options_.adapter.empty() && detail::is_there(options_.adapter / "tokenizer.json");
    return own ? options_.adapter : folder_;
  }

  std::string adapters_template() const {
    return options_.adapter.empty() ? "" : detail::read_chat_template(options_.adapter);
  }

  std::optional<ChatRenderer> adapters_renderer() {
    const std::string text = adapters_template();
    return text.empty() ? std::nullopt : detail::recognise_template(text, tokenizer());
  }

  std::optional<Token> named_end() {
    const Json named = detail::read_tokenizer_config(tokenizer_folder()).value("eos_token", Json());
    const Json text = named.is_object() ? named.value("content", Json()) : named;
    return text.is_string() ? tokenizer().find(text.get<std::string>()) : std::nullopt;
  }

  ChatRenderer load_renderer() {
    const std::string own = adapters_template();
    const bool differs = !own.empty() && own != detail::read_chat_template(folder_);
    ChatRenderer chat =
        load_chat_renderer(differs ? options_.adapter : folder_, tokenizer(), options_.renderer);
    if (const auto trained = adapters_renderer(); trained && trained->name() == chat.name()) {
      chat = chat.ending_replies_with(trained->end_of_turn());
    }
    const std::vector<Token> ends = detail::read_end_tokens(folder_);
    const bool known = ends.empty() || std::ranges::count(ends, chat.end_of_turn()) > 0 ||
                       named_end() == chat.end_of_turn();
    const bool replaced = options_.end_of_turn == EndOfTurn::end_of_text ||
                          (options_.end_of_turn == EndOfTurn::known && !known);
    return replaced ? chat.ending_replies_with(end_of_text()) : chat;
  }

  // A published template that renders the same is kept as it is.
  std::string template_in_use() {
    if (!renderer_) {
      return adapters_template();
    }
    for (const std::string& text : {adapters_template(), detail::read_chat_template(folder_)}) {
      const std::optional<ChatRenderer> known = detail::recognise_template(text, tokenizer());
      if (known && known->chat_template() == renderer_->chat_template()) {
        return text;
      }
    }
    return renderer_->chat_template();
  }

  std::filesystem::path folder_;
  ModelTextOptions options_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatRenderer> renderer_;
  std::optional<Token> end_of_text_;
};

}  // namespace cohort
