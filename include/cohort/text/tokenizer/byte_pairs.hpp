// Byte-pair encoding of one word (Sennrich et al., 2016), over bytes as in GPT-2.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

constexpr Token kNoToken = -1;

/// A tokenizer file spells each byte as one visible character: the byte's own where it has one,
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

class BytePairs {
 public:
  /// With `whole_words`, a word that is in the vocabulary is one token whatever the merges say.
  explicit BytePairs(bool whole_words = false) : whole_words_(whole_words) {
    byte_tokens_.fill(kNoToken);
  }

  void add_token(const std::string& bytes, Token token) {
    tokens_[bytes] = token;
    if (bytes.size() == 1) {
      byte_tokens_[static_cast<unsigned char>(bytes[0])] = token;
    }
  }

  /// Merges are added in the order in which they apply.
  void add_merge(Token left, Token right, Token merged) {
    merges_[key(left, right)] = {merge_count_++, merged};
  }

  bool has_every_byte() const {
    return std::find(byte_tokens_.begin(), byte_tokens_.end(), kNoToken) == byte_tokens_.end();
  }

  std::optional<Token> find(std::string_view bytes) const {
    const auto found = tokens_.find(std::string(bytes));
    return found == tokens_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Appends the tokens of each word. A word of n bytes takes O(n log n). A byte without a token
  /// is dropped, as in the tokenizers library.
  void encode(const std::vector<std::string_view>& words, std::vector<Token>& tokens) const {
    std::vector<Symbol> symbols;
    std::vector<Candidate> heap;
    for (const std::string_view word : words) {
      if (const auto whole = whole_words_ ? find(word) : std::nullopt) {
        tokens.push_back(*whole);
        continue;
      }
      symbols.clear();
      for (const char byte : word) {
        const Token token = byte_tokens_[static_cast<unsigned char>(byte)];
        if (token != kNoToken) {
          symbols.push_back({token, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
        }
      }
      merge_all(symbols, heap);
      for (Index at = 0; at < std::ssize(symbols); at = symbols[at].next) {
        tokens.push_back(symbols[at].token);
      }
    }
  }

 private:
  struct Merge {
    std::int32_t rank = 0;
    Token token = kNoToken;
  };

  /// A link in the list of a word's tokens.
  struct Symbol {
    Token token = kNoToken;
    Index previous = 0;
    Index next = 0;
  };

  /// A merge's rank and the place of its left symbol. The least goes first.
  using Candidate = std::pair<std::int32_t, Index>;

  static std::uint64_t key(Token left, Token right) {
    return (static_cast<std::uint64_t>(left) << 32) | static_cast<std::uint32_t>(right);
  }

  const Merge* merge_at(const std::vector<Symbol>& symbols, Index at) const {
    if (at < 0 || symbols[at].next == std::ssize(symbols)) {
      return nullptr;
    }
    const auto found = merges_.find(key(symbols[at].token, symbols[symbols[at].next].token));
    return found == merges_.end() ? nullptr : &found->second;
  }

  void merge_all(std::vector<Symbol>& symbols, std::vector<Candidate>& heap) const {
    const auto offer = [&](Index at) {
      if (const Merge* merge = merge_at(symbols, at)) {
        heap.emplace_back(merge->rank, at);
        std::push_heap(heap.begin(), heap.end(), std::greater<>());
      }
    };
    for (Index at = 0; at < std::ssize(symbols); ++at) {
      offer(at);
    }
    while (!heap.empty()) {
      std::pop_heap(heap.begin(), heap.end(), std::greater<>());
      const auto [rank, at] = heap.back();
      heap.pop_back();
      const Merge* merge = merge_at(symbols, at);
      if (merge == nullptr || merge->rank != rank) {
        continue;  // An earlier merge took one of the two symbols.
      }
      Symbol& left = symbols[at];
      Symbol& right = symbols[left.next];
      left.token = merge->token;
      left.next = right.next;
      right.token = kNoToken;
      if (left.next < std::ssize(symbols)) {
        symbols[left.next].previous = at;
      }
      offer(left.previous);
      offer(at);
    }
  }

  bool whole_words_;
  std::int32_t merge_count_ = 0;
  std::array<Token, 256> byte_tokens_{};
  std::unordered_map<std::string, Token> tokens_;
  std::unordered_map<std::uint64_t, Merge> merges_;
};

}  // namespace cohort::detail
