// The tokens that a word starts from, before any merge: one for each byte, or for each character.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "cohort/core/ascii.hpp"
#include "cohort/core/config.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

constexpr Token kNoToken = -1;

/// A byte-level file spells each byte as one visible character: the byte's own where it has one,
/// and otherwise the next from U+0100 on. This undoes that, unless another character occurs.
inline std::optional<std::string> bytes_of_spelling(std::string_view spelling) {
  static constexpr auto kBytes = [] {
    std::array<int, 256 + 68> bytes{};
    bytes.fill(-1);
    int next = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      bytes[visible ? byte : next++] = byte;
    }
    return bytes;
  }();
  std::string bytes;
  for (std::size_t at = 0; at < spelling.size();) {
    const auto [code, size] = character_at(spelling, at);
    if (code < 0 || code >= std::ssize(kBytes) || kBytes[code] < 0) {
      return std::nullopt;
    }
    bytes += static_cast<char>(kBytes[code]);
    at += size;
  }
  return bytes;
}

/// The byte that a SentencePiece vocabulary calls <0x0A> or the like.
inline std::optional<unsigned char> byte_of_name(std::string_view name) {
  unsigned char byte = 0;
  const bool named = name.size() == 6 && name.starts_with("<0x") && name.ends_with('>') &&
                     std::from_chars(&name[3], &name[5], byte, 16).ptr == &name[5];
  return named ? std::optional(byte) : std::nullopt;
}

struct AlphabetOptions {
  bool byte_level = false;     ///< Words are made of bytes, as in GPT-2, and not of characters.
  bool byte_fallback = false;  ///< A character without a token becomes those of its bytes.
  bool fuse_unknown = false;   ///< A run of what has no token is one unknown token.
};

class Alphabet {
 public:
  explicit Alphabet(AlphabetOptions options = {}) : options_(options) { bytes_.fill(kNoToken); }

  /// Takes note of a token of the vocabulary, if it is a letter. `text` is what it matches.
  void offer(std::string_view text, Token token) {
    if (options_.byte_level) {
      if (text.size() == 1) {
        bytes_[static_cast<unsigned char>(text[0])] = token;
      }
    } else if (is_one_character(text)) {
      characters_[character_at(text, 0).code] = token;
    } else if (const auto byte = byte_of_name(text);
               options_.byte_fallback && byte &&
               text.substr(3, 2) == hex(*byte, 2, kCapitalHexDigits)) {
      bytes_[*byte] = token;
    }
  }

  /// Without one, what has no token is dropped, as in the tokenizers library.
  void set_unknown(Token token) { unknown_ = token; }

  /// Spells this character by its bytes from now on, if that is possible.
  void prefer_bytes(std::string_view text) {
    if (is_one_character(text) && has_bytes(text)) {
      characters_.erase(character_at(text, 0).code);
    }
  }

  bool has_every_byte() const { return std::ranges::count(bytes_, kNoToken) == 0; }

  Token of_byte(char byte) const { return bytes_[static_cast<unsigned char>(byte)]; }

  /// Calls `on_token(id)` for each token of `word`.
  template <class OnToken>
  void spell(std::string_view word, OnToken on_token) const {
    // As in the library, an unknown token waits for a known letter, and bytes may overtake it.
    bool waiting = false;
    const auto flush = [&] {
      if (waiting) {
        on_token(unknown_);
        waiting = false;
      }
    };
    for (std::size_t at = 0; at < word.size();) {
      const auto [token, size] = letter_at(word, at);
      if (token != kNoToken) {
        flush();
        on_token(token);
      } else if (has_bytes(word.substr(at, size))) {
        for (const char byte : word.substr(at, size)) {
          on_token(of_byte(byte));
        }
      } else if (unknown_ != kNoToken) {
        if (!options_.fuse_unknown) {
          flush();
        }
        waiting = true;
      }
      at += size;
    }
    flush();
  }

 private:
  bool has_bytes(std::string_view text) const {
    return std::ranges::none_of(text, [&](char byte) { return of_byte(byte) == kNoToken; });
  }

  /// The token and the size of a letter.
  std::pair<Token, std::size_t> letter_at(std::string_view word, std::size_t at) const {
    if (options_.byte_level) {
      return {of_byte(word[at]), 1};
    }
    const Character character = character_at(word, at);
    const auto found = characters_.find(character.code);
    return {found == characters_.end() ? kNoToken : found->second, character.size};
  }

  AlphabetOptions options_;
  std::array<Token, 256> bytes_{};
  std::unordered_map<std::int32_t, Token> characters_;
  Token unknown_ = kNoToken;
};

}  // namespace cohort::detail
