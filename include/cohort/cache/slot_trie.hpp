// Which slot of the KV cache holds which token: a trie, so that equal prefixes are stored once.
#pragma once

#include <cstdint>
#include <list>
#include <unordered_map>
#include <vector>

#include "cohort/core/config.hpp"

namespace cohort::detail {

/// A token's row in the cache.
using Slot = Index;

/// What the first tokens of one state of one adapter hang from.
enum class Root : Index { base };

/// Slots that no sequence uses stay findable until their room is needed.
class SlotTrie {
 public:
  /// Beyond `budget` slots, unused ones are recycled before new ones are made.
  explicit SlotTrie(Index budget) : budget_(budget) {}

  Index slots() const { return std::ssize(nodes_); }
  Index budget() const { return budget_; }

  /// The slot of `token` after the slot `before`, or at the start where that is −1. Or else −1.
  Slot find(Root root, Slot before, Token token) const {
    const auto found = children_.find(key(root, before, token));
    return found == children_.end() ? -1 : found->second;
  }

  /// Appends the slot of `token` after `path`, if there is one.
  bool follow(Root root, std::vector<Slot>& path, Token token) {
    const Slot slot = find(root, path.empty() ? -1 : path.back(), token);
    if (slot < 0) {
      return false;
    }
    path.push_back(slot);
    Node& node = nodes_[slot];
    if (node.users++ == 0) {
      unused_.erase(node.place);
    }
    return true;
  }

  /// Appends a new slot for `token`, which the caller must fill.
  void grow(Root root, std::vector<Slot>& path, Token token) {
    if (free_.empty() && slots() >= budget_ && !unused_.empty()) {
      evict(unused_.begin());
    }
    if (free_.empty()) {
      free_.push_back(slots());
      nodes_.emplace_back();
    }
    const Slot slot = free_.back();
    free_.pop_back();
    nodes_[slot] = {key(root, path.empty() ? -1 : path.back(), token), root, 1, {}};
    children_[nodes_[slot].key] = slot;
    path.push_back(slot);
  }

  /// Empties the path. Children join the queue before their parents, so its front is a leaf.
  void release(std::vector<Slot>& path) {
    for (; !path.empty(); path.pop_back()) {
      Node& node = nodes_[path.back()];
      if (--node.users == 0) {
        node.place = unused_.insert(unused_.end(), path.back());
      }
    }
  }

  /// Frees all under a root that no sequence uses any more, and returns those slots.
  std::vector<Slot> drop(Root root) {
    const Index before = std::ssize(free_);
    for (auto place = unused_.begin(); place != unused_.end();) {
      place = nodes_[*place].root == root ? evict(place) : std::next(place);
    }
    return {free_.begin() + before, free_.end()};
  }

 private:
  using Queue = std::list<Slot>;

  struct Node {
    std::uint64_t key = 0;
    Root root{};
    Index users = 0;
    Queue::iterator place{};  // in `unused_`, while it has no users
  };

  // Token ids are below 2^24.
  static std::uint64_t key(Root root, Slot before, Token token) {
    const Index parent = before >= 0 ? before : -1 - static_cast<Index>(root);
    return static_cast<std::uint64_t>(parent) << 24 | static_cast<std::uint64_t>(token);
  }

  Queue::iterator evict(Queue::iterator place) {
    children_.erase(nodes_[*place].key);
    free_.push_back(*place);
    return unused_.erase(place);
  }

  Index budget_;
  std::vector<Node> nodes_;
  std::unordered_map<std::uint64_t, Slot> children_;
  Queue unused_;
  std::vector<Slot> free_;
};

}  // namespace cohort::detail
