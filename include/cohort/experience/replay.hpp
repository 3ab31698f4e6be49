// A priority buffer that hands out each group several times, the newest and least used first.
#pragma once

#include <functional>
#include <iterator>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "cohort/experience/queue.hpp"

namespace cohort {

struct ReplayOptions {
  Index capacity = 1024;                 ///< In groups.
  std::optional<Index> max_staleness{};  ///< A group more versions behind than this is dropped.
  Index max_uses = 3;
  double decay = 2;  ///< priority = version − decay·uses
};

/// Keeps groups whole. Among equal priorities, the one that has waited longest goes first, whether
/// it is taken or evicted. No call waits, and any number of threads may make them.
class ReplayBuffer {
 public:
  explicit ReplayBuffer(ReplayOptions options = {}) : options_(options) {
    detail::check_buffer("ReplayBuffer", options.capacity, options.max_staleness);
    detail::check_at_least("ReplayBuffer: max_uses", options.max_uses, 1);
    detail::check_finite("ReplayBuffer: decay", options.decay);
  }

  /// A full buffer evicts a group of the lowest priority. Returns false if that is the new one, or
  /// if the new one is stale.
  bool push(std::vector<Experience> group) {
    const Index version = detail::group_version(group);
    const std::lock_guard lock(mutex_);
    if (detail::is_stale(version, version_, options_.max_staleness)) {
      ++stale_;
      return false;
    }
    const auto added = insert({std::move(group), version, 0});
    if (std::ssize(items_) <= options_.capacity) {
      return true;
    }
    const auto lowest = items_.lower_bound(std::prev(items_.end())->first);
    const bool kept = lowest != added;
    items_.erase(lowest);
    return kept;
  }

  /// Copies of up to `count` different groups, highest priority first. Each stays, at a lower
  /// priority, until it has been taken `max_uses` times.
  std::vector<std::vector<Experience>> take(Index count) {
    const std::lock_guard lock(mutex_);
    std::vector<Item> taken;
    while (std::ssize(taken) < count && !items_.empty()) {
      taken.push_back(std::move(items_.extract(items_.begin()).mapped()));
    }
    std::vector<std::vector<Experience>> groups;
    for (Item& item : taken) {
      if (++item.uses < options_.max_uses) {
        groups.push_back(item.rows);
        insert(std::move(item));
      } else {
        groups.push_back(std::move(item.rows));
      }
    }
    return groups;
  }

  /// Tells the buffer the trainer's version, against which staleness is measured.
  void set_version(Index version) {
    const std::lock_guard lock(mutex_);
    version_ = version;
    stale_ += static_cast<Index>(std::erase_if(items_, [&](const auto& entry) {
      return detail::is_stale(entry.second.version, version, options_.max_staleness);
    }));
  }

  Index size() const {
    const std::lock_guard lock(mutex_);
    return std::ssize(items_);
  }

  /// How many groups were dropped as stale.
  Index stale() const {
    const std::lock_guard lock(mutex_);
    return stale_;
  }

 private:
  struct Item {
    std::vector<Experience> rows;
    Index version;
    Index uses;
  };
  using Items = std::multimap<double, Item, std::greater<>>;

  Items::iterator insert(Item item) {
    const double priority =
        static_cast<double>(item.version) - options_.decay * static_cast<double>(item.uses);
    return items_.emplace(priority, std::move(item));
  }

  ReplayOptions options_;
  mutable std::mutex mutex_;
  Items items_;
  Index version_ = 0;
  Index stale_ = 0;
};

}  // namespace cohort
