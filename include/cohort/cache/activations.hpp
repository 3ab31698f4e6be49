// What a sampler has computed, as an update can find it again.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cohort/cache/kv_cache.hpp"

namespace cohort {

/// The activations that a sampler keeps of its rollouts. An update that is given them runs only the
/// backward pass, wherever they are still those of its adapter and its tokens.
class Activations {
 public:
  virtual ~Activations() = default;

  /// What they take now, the KV cache aside.
  virtual Index bytes() const = 0;
};

namespace detail {

/// Where a sampler holds each row of a plan.
struct KeptPlaces {
  std::vector<Slot> slots;
  std::vector<Record> records;
};

/// Each state of each adapter has its own roots in the trie, so nothing stale is ever found. Tokens
/// whose activations are wanted have a root apart, so that they follow no token that has none.
template <class T>
class TokenStore final : public Activations {
 public:
  Model<T> model;
  CacheIndex index;
  KvCache<T> cache;
  KeptRows<T> kept;

  TokenStore(Model<T> given, CacheIndex empty, Index kept_bytes, Index page_rows)
      : model(std::move(given)), index(std::move(empty)), kept(model, kept_bytes, page_rows) {}

  Index bytes() const override { return kept.bytes(); }

  Root root_for(const Adapter<T>* adapter, bool keep) {
    if (adapter == nullptr) {
      return Root::base;
    }
    Roots& roots = keep ? keeping_roots_ : roots_;
    const auto [place, added] = roots.try_emplace(stamp_of(*adapter), Root{next_root_});
    next_root_ += added ? 1 : 0;
    return place->second;
  }

  /// Frees what was computed under parameters that are gone. No path may be using it. Records are
  /// not freed one by one, so those of other adapters go too.
  void drop_expired() {
    const auto drop = [&](const auto& entry) {
      if (entry.first.expired()) {
        index.drop(entry.second);
      }
      return entry.first.expired();
    };
    std::erase_if(roots_, drop);
    if (std::erase_if(keeping_roots_, drop) > 0) {
      kept.clear();
    }
  }

  /// Makes what is kept of the adapter's rollouts stale, as a change of its parameters would.
  void retire(const Adapter<T>& adapter) {
    if (auto entry = keeping_roots_.extract(stamp_of(adapter))) {
      entry.key() = std::make_shared<char>();  // expired at once
      keeping_roots_.insert(std::move(entry));
    }
  }

  /// Makes room for an update that can use none of the activations.
  void release_if_stale() {
    if (std::ranges::all_of(keeping_roots_,
                            [](const auto& root) { return root.first.expired(); })) {
      kept.clear();
    }
  }

  /// Nothing unless every row of the tree was kept, from this very model.
  std::optional<KeptPlaces> find(const Model<T>& other, const RowPlan<T>& tree) const {
    KeptPlaces places;
    for (const AdapterRows<T>& range : tree.adapters) {
      const auto root = keeping_roots_.find(stamp_of(*range.adapter));
      if (root == keeping_roots_.end() || range.first != std::ssize(places.slots)) {
        return std::nullopt;
      }
      for (Index row = range.first; row < range.first + range.rows; ++row) {
        const Slot before = tree.positions[row] == 0 ? -1 : places.slots[tree.slot_before(row)];
        const Slot slot = index.trie().find(root->second, before, tree.tokens[row]);
        if (slot < 0 || kept.record_of(slot) < 0) {
          return std::nullopt;
        }
        places.slots.push_back(slot);
        places.records.push_back(kept.record_of(slot));
      }
    }
    if (&weights_of(other) != &weights_of(model) || places.slots.empty() ||
        std::ssize(places.slots) != tree.rows()) {
      return std::nullopt;
    }
    return places;
  }

 private:
  using Roots = std::map<std::weak_ptr<const void>, Root, std::owner_less<>>;

  Roots roots_;
  Roots keeping_roots_;
  Index next_root_ = 1;
};

}  // namespace detail
}  // namespace cohort
