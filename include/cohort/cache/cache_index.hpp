// Where the KV cache has each sequence's tokens: their slots, and their rows in layers with a
// window.
//
// A sequence holds all its slots, but in such a layer only two windows of rows: the one that its
// next token reads, and the one at the end of its prompt, where the rest of its group starts. Two
// more stay findable while there is room: where it ended, for a next turn, and where it left the
// tokens that were known, such as a system prompt. Without a whole window nothing can resume, so a
// sequence starts from the last one that it finds, and computes the tokens after that again.
#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "cohort/cache/window_rows.hpp"
#include "cohort/core/view.hpp"

namespace cohort::detail {

/// The first tokens of a sequence, as far as they are computed.
struct CachePath {
  Index prompt = 0;  // its length
  Root root{};       // what the path hangs from
  std::vector<Slot> slots{};
  std::map<Index, std::vector<Index>> rows{};  // by window, then by position; −1 where none is held
  Index branch = 0;                            // how much of the prompt the trie knew
  Index slid = 0;                              // the size at the last `slide`

  Index size() const { return std::ssize(slots); }
};

class CacheIndex {
 public:
  /// The rows that some layers need now, and those that they may grow to.
  struct Extent {
    Index rows;
    Index budget;
  };

  /// `window_rows` has the budget of each window.
  CacheIndex(Index slots, const std::map<Index, Index>& window_rows)
      : trie_(slots), windows_(window_rows.begin(), window_rows.end()) {}

  const SlotTrie& trie() const { return trie_; }

  /// Of the layers with this window, or with none at 0.
  Extent extent(Index window) const {
    if (window == 0) {
      return {trie_.slots(), trie_.budget()};
    }
    const WindowRows& rows = windows_.at(window);
    return {rows.rows(), std::min(rows.budget(), trie_.budget())};
  }

  /// Takes the path along `tokens` to the last place where the cache lets it resume.
  void catch_up(CachePath& path, View<const Token> tokens) {
    const auto [known, resumed] = look_ahead(path, tokens);
    if (known > path.size() && known <= path.prompt) {
      path.branch = known;
    }
    for (Index position = path.size(); position < resumed; ++position) {
      trie_.follow(path.root, path.slots, tokens[position]);
      const Slot slot = path.slots.back();
      for (auto& [window, rows] : windows_) {
        const bool wanted = reads(resumed, position, window) ||
                            (reads(path.prompt, position, window) && rows.has(slot));
        path.rows[window].push_back(wanted ? rows.hold(slot) : -1);
      }
    }
    slide(path);
  }

  /// Appends a token, which the caller must compute. Says whether its slot is new.
  bool append(CachePath& path, Token token) {
    const bool is_new = !trie_.follow(path.root, path.slots, token);
    if (is_new) {
      trie_.grow(path.root, path.slots, token);
      forget(path.slots.back());
    }
    for (auto& [window, rows] : windows_) {
      path.rows[window].push_back(rows.hold(path.slots.back()));
    }
    return is_new;
  }

  /// Once its tokens are computed, gives up the rows that the path has left behind.
  void slide(CachePath& path) {
    for (auto& [window, held] : path.rows) {
      const Index first = std::max<Index>(0, path.slid - window + 1);
      for (Index position = path.size() - window; position >= first; --position) {
        if (held[position] >= 0 && !reads(path.prompt, position, window)) {
          windows_.at(window).release(std::exchange(held[position], -1),
                                      reads(path.branch, position, window));
        }
      }
    }
    path.slid = path.size();
  }

  /// Empties the path. As in the trie, its last tokens will be the first to go.
  void release(CachePath& path) {
    for (auto& [window, held] : path.rows) {
      for (; !held.empty(); held.pop_back()) {
        if (held.back() >= 0) {
          windows_.at(window).release(held.back(), true);
        }
      }
    }
    trie_.release(path.slots);
    path = {.prompt = path.prompt, .root = path.root};
  }

  /// Frees all under a root that no sequence uses any more.
  void drop(Root root) {
    for (const Slot slot : trie_.drop(root)) {
      forget(slot);
    }
  }

 private:
  // Whether the token at `reader` reads the earlier one at `position`.
  static bool reads(Index reader, Index position, Index window) {
    return position < reader && position > reader - window;
  }

  // How many of the tokens have slots, and the most of those that end in whole windows.
  std::pair<Index, Index> look_ahead(const CachePath& path, View<const Token> tokens) const {
    Index known = path.size();
    Index resumed = known;
    Index past_gaps = 0;  // the first token that reads none of the rows found missing
    for (Slot slot = known > 0 ? path.slots.back() : -1; known < tokens.size();) {
      slot = trie_.find(path.root, slot, tokens[known]);
      if (slot < 0) {
        break;
      }
      for (const auto& [window, rows] : windows_) {
        past_gaps = rows.has(slot) ? past_gaps : std::max(past_gaps, known + window);
      }
      if (++known >= past_gaps) {
        resumed = known;
      }
    }
    return {known, resumed};
  }

  void forget(Slot slot) {
    for (auto& [window, rows] : windows_) {
      rows.forget(slot);
    }
  }

  SlotTrie trie_;
  std::map<Index, WindowRows> windows_;
};

}  // namespace cohort::detail
