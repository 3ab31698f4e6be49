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
  std::string renderer{};           ///< a name or a file, as `load_chat_renderer` takes it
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

  /// The adapter's if that has a tokenizer, and otherwise the model's.
  const std::filesystem::path& tokenizer_folder() const {
    const bool own =
        !options_.adapter.empty() && detail::is_there(options_.adapter / "tokenizer.json");
    return own ? options_.adapter : folder_;
  }

  /// A copy of the model's tokenizer_config.json does not say that its template was used.
  bool adapter_has_template() const {
    return !options_.adapter.empty() && has_chat_template(options_.adapter) &&
           (detail::is_there(options_.adapter / kTemplateFile) ||
            detail::read_chat_template(options_.adapter).text !=
                detail::read_chat_template(folder_).text);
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

  /// Writes into an adapter's folder the tokenizer, and the templates that are in use.
  void save_with_adapter(const std::filesystem::path& folder) {
    copy_files(tokenizer_folder(), folder);
    write_templates(folder, templates_in_use());
  }

  /// Those of a merged model: the ones in use, with their end tokens, or else the model's own.
  ChatTemplate merged_templates() {
    const ChatTemplate used = templates_in_use();
    return !used.text.empty() ? used
                              : ChatTemplate{detail::read_chat_template(folder_).text,
                                             detail::read_chat_template(folder_, "tool_use").text};
  }

  /// Writes the tokenizer and the templates into the folder of a merged model.
  void save_with_model(const std::filesystem::path& folder) {
    copy_files(tokenizer_folder(), folder);
    const ChatTemplate used = merged_templates();
    write_templates(folder, used);
    const std::optional<ChatRenderer> chat = renderer_ ? renderer_ : adapters_renderer();
    Json config = detail::read_tokenizer_config(folder);
    const Json before = config;
    if (used.text != detail::read_chat_template(folder_).text && config.contains("chat_template")) {
      config["chat_template"] = used.text;
    }
    if (chat && !chat->end_tokens().empty() &&
        std::ranges::count(detail::read_end_tokens(folder_), chat->end_of_turn()) == 0) {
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

  static void write_templates(const std::filesystem::path& folder, const ChatTemplate& templates) {
    if (templates.text.empty()) {
      return;
    }
    write_file_atomically(folder / kTemplateFile, templates.text);
    if (templates.tool_use.empty()) {
      std::filesystem::remove(folder / kToolTemplateFile);
    } else {
      write_file_atomically(folder / kToolTemplateFile, templates.tool_use);
    }
  }

  ChatRenderer load(const std::string& name) {
    return detail::ChatFolders{folder_, tokenizer_folder(),
                               adapter_has_template() ? options_.adapter : folder_}
        .load(tokenizer(), name);
  }

  std::optional<ChatRenderer> adapters_renderer() {
    return adapter_has_template() ? std::optional(load("")) : std::nullopt;
  }

  std::optional<Token> named_end() {
    return tokenizer().find(detail::read_special_tokens(tokenizer_folder()).value("eos_token", ""));
  }

  // A template that is chosen again ends its replies as it did when it trained the adapter.
  ChatRenderer with_trained_end(const ChatRenderer& chat) {
    const std::optional<ChatRenderer> trained = adapters_renderer();
    if (!trained || trained->end_tokens().empty() || trained->end_tokens() == chat.end_tokens()) {
      return chat;
    }
    const std::vector<Message> question = {{"user", "?"}};
    const bool is_same = trained->render(question) == chat.render(question);
    return is_same ? chat.ending_replies_with(trained->end_of_turn()) : chat;
  }

  ChatRenderer load_renderer() {
    const ChatRenderer chat =
        options_.renderer.empty() ? load("") : with_trained_end(load(options_.renderer));
    const std::vector<Token> ends = detail::read_end_tokens(folder_);
    const bool known = ends.empty() || std::ranges::count(ends, chat.end_of_turn()) > 0 ||
                       named_end() == chat.end_of_turn();
    const bool replaced = options_.end_of_turn == EndOfTurn::end_of_text ||
                          (options_.end_of_turn == EndOfTurn::known && !known);
    return replaced ? chat.ending_replies_with(end_of_text()) : chat;
  }

  ChatTemplate templates_in_use() {
    const std::optional<ChatRenderer> chat = renderer_ ? renderer_ : adapters_renderer();
    return chat ? ChatTemplate{.text = chat->chat_template(),
                               .tool_use = chat->tool_use_template(),
                               .end_tokens = chat->end_tokens()}
                : ChatTemplate();
  }

  std::filesystem::path folder_;
  ModelTextOptions options_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatRenderer> renderer_;
  std::optional<Token> end_of_text_;
};

}  // namespace cohort
