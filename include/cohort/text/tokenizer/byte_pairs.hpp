// Byte-pair encoding of words (Sennrich et al., 2016).
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/text/tokenizer/alphabet.hpp"
#include "cohort/text/tokenizer/merge_table.hpp"

namespace cohort::detail {

class BytePairs {
 public:
  /// With `whole_words`, a word that is in the vocabulary is one token whatever the merges say.
  explicit BytePairs(AlphabetOptions letters = {}, bool whole_words = false)
      : alphabet_(letters), whole_words_(whole_words) {}

  Alphabet& alphabet() { return alphabet_; }
  const Alphabet& alphabet() const { return alphabet_; }

  /// Comes before any token or merge is added.
  void reserve(std::size_t tokens, std::size_t merges) {
    tokens_.reserve(tokens);
    merges_ = MergeTable(merges);
  }

  /// `text` is what the token matches in a word.
  void add_token(const std::string& text, Token token) {
    tokens_[text] = token;
    alphabet_.offer(text, token);
  }

  void add_merge(Token left, Token right, Token merged) { merges_.add(left, right, merged); }

  /// Keeps words from giving a special token that the vocabulary lists too. They give its letters.
  void withhold(std::string_view text, Token token) {
    withheld_.resize(std::max<std::size_t>(withheld_.size(), token + 1));
    withheld_[token] = true;
    alphabet_.prefer_bytes(text);
  }

  std::optional<Token> find(std::string_view text) const {
    const auto found = tokens_.find(std::string(text));
    return found == tokens_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Appends the tokens of each word. A word of n bytes takes O(n log n).
  void encode(const std::vector<std::string_view>& words, std::vector<Token>& tokens) const {
    std::vector<Symbol> symbols;
    std::vector<Candidate> heap;
    for (const std::string_view word : words) {
      const auto whole = whole_words_ ? find(word) : std::nullopt;
      if (whole && !is_withheld(*whole)) {
        tokens.push_back(*whole);
        continue;
      }
      symbols.clear();
      alphabet_.spell(word, [&](Token letter) {
        symbols.push_back({letter, letter, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
      });
      merge_all(symbols, heap);
      append_merged(symbols, tokens);
    }
  }

 private:
  using Merge = MergeTable::Merge;

  /// A link in the list of a word's tokens.
  struct Symbol {
    Token token = kNoToken;
    Token letter = kNoToken;  ///< What it was before any merge.
    Index previous = 0;
    Index next = 0;
  };

  /// A merge's rank and the place of its left symbol. The least goes first.
  using Candidate = std::pair<std::int32_t, Index>;

  const Merge* merge_at(const std::vector<Symbol>& symbols, Index at) const {
    if (at < 0 || symbols[at].next == std::ssize(symbols)) {
      return nullptr;
    }
    return merges_.find(symbols[at].token, symbols[symbols[at].next].token);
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
      left.token = merge->merged;
      left.next = right.next;
      right.token = kNoToken;
      if (left.next < std::ssize(symbols)) {
        symbols[left.next].previous = at;
      }
      offer(left.previous);
      offer(at);
    }
  }

  bool is_withheld(Token token) const { return token < std::ssize(withheld_) && withheld_[token]; }

  void append_merged(const std::vector<Symbol>& symbols, std::vector<Token>& tokens) const {
    for (Index at = 0; at < std::ssize(symbols); at = symbols[at].next) {
      if (!is_withheld(symbols[at].token)) {
        tokens.push_back(symbols[at].token);
        continue;
      }
      for (Index part = at; part < symbols[at].next; ++part) {
        tokens.push_back(symbols[part].letter);
      }
    }
  }

  Alphabet alphabet_;
  bool whole_words_;
  std::vector<bool> withheld_;  ///< By id.
  std::unordered_map<std::string, Token> tokens_;
  MergeTable merges_;
};

}  // namespace cohort::detail
