// Loads the tokenizer and the chat renderer of a Hugging Face model folder.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"
#include "cohort/text/chat.hpp"
#include "cohort/text/configured_tokens.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/tokenizer.hpp"

namespace cohort {
namespace detail {

/// The template that transformers would use, or nothing.
inline std::string read_chat_template(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "chat_template.jinja";
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) {
    return read_file(path);
  }
  Json chosen = read_tokenizer_config(folder).value("chat_template", Json());
  if (chosen.is_array()) {
    const auto named = std::find_if(chosen.begin(), chosen.end(), [](const Json& item) {
      return item.contains("name") && item.at("name") == "default";
    });
    chosen = named == chosen.end() ? Json() : named->value("template", Json());
  }
  return chosen.is_string() ? chosen.get<std::string>() : "";
}

/// The 64-bit FNV-1a hash of a template, less what Jinja ignores: the CR of each CRLF, and one
/// newline at the end.
inline std::uint64_t template_fingerprint(std::string_view text) {
  if (text.ends_with('\n')) {
    text.remove_suffix(text.ends_with("\r\n") ? 2 : 1);
  }
  std::uint64_t hash = 0xCBF29CE484222325;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) {
      hash = (hash ^ static_cast<unsigned char>(text[at])) * 0x100000001B3;
    }
  }
  return hash;
}

}  // namespace detail

/// Reads tokenizer.json, with the added and special tokens that the files beside it declare.
inline Tokenizer load_tokenizer(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "tokenizer.json";
  Json file = read_json(path);
  detail::ConfiguredTokens::apply(folder, file);
  return Tokenizer::from_json(file, path.string());
}

/// The renderer called `name`, or without a name the one for the folder's chat template. Only a
/// template that is known letter for letter counts; any other is an error that lists the names.
inline ChatRenderer load_chat_renderer(const std::filesystem::path& folder,
                                       const Tokenizer& tokenizer, std::string_view name = "") {
  if (!name.empty()) {
    return {tokenizer, name};
  }
  const std::string text = detail::read_chat_template(folder);
  const std::uint64_t fingerprint = detail::template_fingerprint(text);
  for (const detail::ChatFormat& format : detail::kChatFormats) {
    for (const std::uint64_t known : format.fingerprints) {
      if (known != 0 && known == fingerprint) {
        return {tokenizer, format.name};
      }
    }
  }
  fail(folder.string(),
       text.empty() ? ": there is no chat template" : ": the chat template is unknown",
       "; choose a chat renderer by name: ", join_names(renderer_names()));
}

}  // namespace cohort
