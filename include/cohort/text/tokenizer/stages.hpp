// All that a tokenizer holds, and the way that text takes through it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cohort/text/tokenizer/added_tokens.hpp"
#include "cohort/text/tokenizer/byte_pairs.hpp"
#include "cohort/text/tokenizer/normalizers.hpp"
#include "cohort/text/tokenizer/pre_tokenizers.hpp"
#include "cohort/text/tokenizer/token_decoder.hpp"

namespace cohort::detail {

/// What comes before a text.
struct TextStart {
  bool continues = false;
  std::optional<AddedToken> after{};  ///< If it continues, the added token just before it.
};

struct TokenizerStages {
  // In the order in which text goes through them.
  AddedTokens raw_tokens;
  std::vector<Normalizer> normalizers;
  AddedTokens normalized_tokens;
  std::vector<PreTokenizer> pre_tokenizers;
  BytePairs pairs;
  std::vector<Token> prefix;
  std::vector<Token> suffix;
  TokenDecoder decoder;

  struct Entry {
    std::string bytes{};
    std::optional<AddedToken> added{};
  };
  std::vector<Entry> entries;                       ///< By id.
  std::unordered_map<Token, std::string> openings;  ///< Bytes that differ for a text's first token.
  std::map<std::string, Token, std::less<>> added_by_text;
  bool normalizes_special = false;  ///< Whether any of `normalized_tokens` is special.

  /// `plain` marks the bytes of `text`, which is valid UTF-8, that may not be part of a special
  /// token.
  std::vector<Token> encode(std::string_view text, const std::vector<bool>& plain,
                            const TextStart& start) const {
    std::vector<Token> tokens;
    const bool after_raw = start.after && !start.after->normalized;
    const auto on_text = [&](std::size_t at, std::size_t size) {
      const bool goes_on = at == 0 && start.continues && !after_raw;
      Passage passage{.text = std::string(text.substr(at, size)),
                      .opens = !goes_on,
                      .first = at == 0 && !start.continues};
      if (normalizes_special) {
        const auto from = plain.begin() + static_cast<std::ptrdiff_t>(at);
        passage.plain.assign(from, from + static_cast<std::ptrdiff_t>(size));
      }
      apply_normalizers(normalizers, passage);
      encode_normalized(passage, goes_on ? start.after : std::nullopt, tokens);
    };
    const auto is_plain = [&](std::size_t at) { return plain[at]; };
    const auto on_token = [&](Token token) { tokens.push_back(token); };
    raw_tokens.split(text, after_raw && start.after->strip_right, is_plain, on_text, on_token);
    return tokens;
  }

 private:
  void encode_normalized(const Passage& passage, const std::optional<AddedToken>& after,
                         std::vector<Token>& tokens) const {
    const auto on_text = [&](std::size_t at, std::size_t size) {
      WordList list{.words = {std::string_view(passage.text).substr(at, size)},
                    .opens = at > 0 || passage.opens || after,
                    .first = at == 0 && passage.first};
      apply_pre_tokenizers(pre_tokenizers, list);
      pairs.encode(list.words, tokens);
    };
    const auto is_plain = [&](std::size_t at) { return passage.plain[at]; };
    const auto on_token = [&](Token token) { tokens.push_back(token); };
    normalized_tokens.split(passage.text, after && after->strip_right, is_plain, on_text, on_token);
  }
};

}  // namespace cohort::detail
