// Loads the tokenizer and the chat renderer of a Hugging Face model folder.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"
#include "cohort/core/hash.hpp"
#include "cohort/text/chat.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/tokenizer.hpp"
#include "cohort/text/tokenizer/configured_tokens.hpp"

namespace cohort {

/// Where a model's or an adapter's folder keeps its chat template.
inline constexpr const char* kTemplateFile = "chat_template.jinja";

namespace detail {

/// The template that transformers would use, or nothing. With tools, it prefers "tool_use".
inline std::string read_chat_template(const std::filesystem::path& folder,
                                      const std::string& name = "default") {
  const std::filesystem::path path =
      folder / (name == "default" ? kTemplateFile : "additional_chat_templates/" + name + ".jinja");
  if (is_there(path)) {
    return read_file(path);
  }
  if (is_there(folder / kTemplateFile)) {
    return "";
  }
  Json chosen = read_tokenizer_config(folder).value("chat_template", Json());
  if (chosen.is_array()) {
    const auto named = std::find_if(chosen.begin(), chosen.end(), [&](const Json& item) {
      return item.contains("name") && item.at("name") == name;
    });
    chosen = named == chosen.end() ? Json() : named->value("template", Json());
  } else if (name != "default") {
    return "";
  }
  return chosen.is_string() ? chosen.get<std::string>() : "";
}

/// The hash of a template, less what Jinja ignores: the CR of each CRLF, and one newline at the
/// end.
inline std::uint64_t template_fingerprint(std::string_view text) {
  if (text.ends_with('\n')) {
    text.remove_suffix(text.ends_with("\r\n") ? 2 : 1);
  }
  std::uint64_t hash = kEmptyHash;
  for (std::size_t at = 0; at < text.size(); ++at) {
    hash = text.substr(at).starts_with("\r\n") ? hash : hash_text(text.substr(at, 1), hash);
  }
  return hash;
}

/// The renderer of a published template, or of one that `ChatRenderer::chat_template` wrote.
inline std::optional<ChatRenderer> recognise_template(std::string_view text,
                                                      const Tokenizer& tokenizer) {
  const std::uint64_t fingerprint = template_fingerprint(text);
  const Json reply_end =
      text.starts_with(kJinjaReplyEnd)
          ? Json::parse(text.substr(0, text.find(" %}")).substr(kJinjaReplyEnd.size()), nullptr,
                        false)
          : Json();
  const std::string end = reply_end.is_string() ? reply_end.get<std::string>() : "";
  for (const ChatFormat& format : kChatFormats) {
    if (fingerprint != 0 && std::ranges::count(format.fingerprints, fingerprint) > 0) {
      return ChatRenderer(tokenizer, format.name);
    }
    if (const auto token = end.empty() ? std::nullopt : tokenizer.find(end);
        token && fingerprint == template_fingerprint(jinja_template(format, end))) {
      return ChatRenderer(tokenizer, format.name).ending_replies_with(*token);
    }
  }
  return std::nullopt;
}

}  // namespace detail

/// Reads tokenizer.json, with the added and special tokens that the files beside it declare.
inline Tokenizer load_tokenizer(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "tokenizer.json";
  Json file = read_json(path);
  detail::ConfiguredTokens::apply(folder, file);
  return Tokenizer::from_json(file, path.string());
}

inline bool has_chat_template(const std::filesystem::path& folder) {
  return !detail::read_chat_template(folder).empty();
}

/// The renderer called `name`, or without a name the one for the folder's chat template. Only a
/// template that is known letter for letter counts; any other is an error that lists the names.
inline ChatRenderer load_chat_renderer(const std::filesystem::path& folder,
                                       const Tokenizer& tokenizer, std::string_view name = "") {
  if (!name.empty()) {
    return {tokenizer, name};
  }
  const std::string text = detail::read_chat_template(folder);
  const std::string remedy = "; choose a chat renderer by name: " + join_names(renderer_names());
  const std::optional<ChatRenderer> known = detail::recognise_template(text, tokenizer);
  if (!known) {
    fail(folder.string(),
         text.empty() ? ": there is no chat template" : ": the chat template is unknown", remedy);
  }
  const std::string for_tools = detail::read_chat_template(folder, "tool_use");
  if (!for_tools.empty() &&
      detail::template_fingerprint(for_tools) != detail::template_fingerprint(text)) {
    return known->refusing_tools(concat(
        folder.string(), ": tools need its chat template 'tool_use', which is unknown", remedy));
  }
  return *known;
}

}  // namespace cohort
