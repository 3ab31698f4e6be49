// Where the KV cache has each sequence's tokens: their slots, and their rows in layers with a
// window.
//
// A sequence holds all its slots, but in such a layer only two windows of rows: the one that its
// next token reads, and the one at the end of its prompt, where the rest of its group starts. Two
// more stay findable while there is room: where it ended, for a next turn, and where it left the
// tokens that were known, such as a system prompt. Without a whole window nothing can resume, so a
// sequence starts from the last one that it finds, and computes the tokens after that again.
//
// Recurrent layers have one state for a sequence, which each token overwrites. It is left behind,
// for others to resume from, in the same three places and at fixed positions. A step takes a
// sequence no further than the next of those, so that it holds two states at the most.
#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "cohort/cache/slot_rows.hpp"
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
  Index fork = 0;    // `branch`, if that is far enough from any state to be worth one
  Index state = -1;  // the row of the recurrent state after its last token
  Index left = -1;   // that from which the step under way starts, if it is another

  Index size() const { return std::ssize(slots); }
};

class CacheIndex {
 public:
  /// The rows that some layers need now, and those that they may grow to.
  struct Extent {
    Index rows;
    Index budget;
  };

  /// The rows of the recurrent state before and after some tokens. The first may be −1, for zeros.
  struct Carry {
    Index from;
    Index to;
  };

  /// `window_rows` has the budget of each window. Without recurrent layers, that of `states` is 0.
  CacheIndex(Index slots, const std::map<Index, Index>& window_rows, Index states = 0,
             Index state_interval = 1)
      : trie_(slots),
        windows_(window_rows.begin(), window_rows.end()),
        states_(states),
        interval_(state_interval) {}

  bool carries() const { return states_.budget() > 0; }
  Index states() const { return states_.rows(); }

  const SlotTrie& trie() const { return trie_; }

  /// Of the layers with this window, or with none at 0.
  Extent extent(Index window) const {
    if (window == 0) {
      return {trie_.slots(), trie_.budget()};
    }
    const SlotRows& rows = windows_.at(window);
    return {rows.rows(), std::min(rows.budget(), trie_.budget())};
  }

  /// Takes the path along `tokens` to the last place where the cache lets it resume.
  void catch_up(CachePath& path, View<const Token> tokens) {
    const auto [known, resumed] = look_ahead(path, tokens);
    if (known > path.size() && known <= path.prompt) {
      constexpr Index kLeastGain = 16;
      if (std::exchange(path.branch, known) != known) {
        path.fork = known - resumed >= std::min(kLeastGain, interval_) ? known : 0;
      }
    }
    const bool moves = resumed > path.size();
    for (Index position = path.size(); position < resumed; ++position) {
      trie_.follow(path.root, path.slots, tokens[position]);
      const Slot slot = path.slots.back();
      for (auto& [window, rows] : windows_) {
        const bool wanted = reads(resumed, position, window) ||
                            (reads(path.prompt, position, window) && rows.has(slot));
        path.rows[window].push_back(wanted ? rows.hold(slot) : -1);
      }
    }
    if (moves && carries()) {
      release_state(path.state);
      path.state = states_.hold(path.slots.back());
    }
    slide(path);
  }

  /// How many of the next `count` tokens one step may append.
  Index reach(const CachePath& path, Index count) const {
    if (carries()) {
      for (const Index stop : {path.fork, path.prompt, round_up(path.size() + 1, interval_)}) {
        count = stop > path.size() ? std::min(count, stop - path.size()) : count;
      }
    }
    return count;
  }

  /// Once a step's tokens are appended: where the caller must carry the state.
  Carry carry(CachePath& path) {
    const Index from = path.state;
    if (from < 0 || states_.is_assigned(from)) {
      path.left = std::exchange(path.state, states_.take());
    }
    if (path.size() == path.fork || path.size() == path.prompt || path.size() % interval_ == 0) {
      states_.assign(path.state, path.slots.back());
    }
    return {from, path.state};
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
    release_state(path.left);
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
    if (path.state >= 0) {
      states_.assign(path.state, path.slots.back());
    }
    release_state(path.left);
    release_state(path.state);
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

  // How many of the tokens have slots, and the most of those that end in whole windows and a state.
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
      if (++known >= past_gaps && (!carries() || states_.has(slot))) {
        resumed = known;
      }
    }
    return {known, resumed};
  }

  void forget(Slot slot) {
    for (auto& [window, rows] : windows_) {
      rows.forget(slot);
    }
    states_.forget(slot);
  }

  void release_state(Index& row) {
    if (row >= 0) {
      states_.release(std::exchange(row, -1), true);
    }
  }

  SlotTrie trie_;
  std::map<Index, SlotRows> windows_;
  SlotRows states_;
  Index interval_;
};

}  // namespace cohort::detail
