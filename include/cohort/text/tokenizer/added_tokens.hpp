// Finds a tokenizer's added tokens, such as <|im_end|>, which are matched before words are cut.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

struct AddedToken {
  Token id = 0;
  bool special = false;
  bool normalized = false;   ///< It is matched after the normalizers, and not before.
  bool strip_left = false;   ///< It takes the white space before it.
  bool strip_right = false;  ///< It takes the white space after it.
};

class AddedTokens {
 public:
  void add(std::string_view text, AddedToken token) {
    std::size_t node = 0;
    for (const char byte : text) {
      node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
      if (node == trie_.size()) {
        trie_.emplace_back();
      }
    }
    trie_[node].token = token;
  }

  /// Goes through `text`, calling `on_token(id)` for each leftmost, longest added token and
  /// `on_text(offset, size)` for what lies between. A special token stays text if
  /// `is_plain(offset)` holds for any of its bytes. With `stripping`, a token before the text takes
  /// its leading white space.
  template <class IsPlain, class OnText, class OnToken>
  void split(std::string_view text, bool stripping, IsPlain is_plain, OnText on_text,
             OnToken on_token) const {
    std::size_t done = stripping ? text.size() - trim_left(text, is_space).size() : 0;
    std::size_t stripped = done;  // so that no white space is read twice
    for (std::size_t at = 0; at < text.size();) {
      const auto [token, size] = longest_prefix(text.substr(at));
      if (token == nullptr) {
        ++at;
        continue;
      }
      std::size_t plain_end = token->special ? at + size : at;
      while (plain_end > at && !is_plain(plain_end - 1)) {
        --plain_end;
      }
      if (plain_end > at) {
        at = plain_end;
        continue;
      }
      const std::string_view before = text.substr(done, at - std::min(at, done));
      const std::size_t kept = (token->strip_left ? trim_right(before, is_space) : before).size();
      if (kept > 0) {
        on_text(done, kept);
      }
      on_token(token->id);
      // The search goes on inside stripped white space, which may hold tokens of its own.
      at += size;
      if (token->strip_right) {
        stripped = text.size() - trim_left(text.substr(std::max(at, stripped)), is_space).size();
      }
      done = token->strip_right ? stripped : at;
    }
    if (done < text.size()) {
      on_text(done, text.size() - done);
    }
  }

 private:
  struct Node {
    std::map<char, std::size_t> children;
    std::optional<AddedToken> token;
  };

  std::pair<const AddedToken*, std::size_t> longest_prefix(std::string_view text) const {
    std::pair<const AddedToken*, std::size_t> longest;
    const Node* node = trie_.data();
    for (std::size_t i = 0; i < text.size(); ++i) {
      const auto child = node->children.find(text[i]);
      if (child == node->children.end()) {
        break;
      }
      node = &trie_[child->second];
      if (node->token) {
        longest = {&*node->token, i + 1};
      }
    }
    return longest;
  }

  std::vector<Node> trie_ = std::vector<Node>(1);
};

}  // namespace cohort::detail
