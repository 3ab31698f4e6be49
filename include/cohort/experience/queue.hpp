// A bounded first-in, first-out queue of groups, between the threads that sample and train.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "cohort/experience/experience.hpp"

namespace cohort {
namespace detail {

/// A group is as old as its oldest real row.
inline Index group_version(const std::vector<Experience>& group) {
  check(group);
  std::optional<Index> oldest;
  for (const Experience& row : group) {
    if (!row.placeholder) {
      oldest = std::min(oldest.value_or(row.policy_version), row.policy_version);
    }
  }
  require(oldest.has_value(), "a group for a buffer needs at least one real row");
  return oldest.value_or(0);
}

inline void check_buffer(const char* owner, Index capacity, std::optional<Index> max_staleness) {
  check_at_least(concat(owner, ": capacity"), capacity, 1);
  check_at_least(concat(owner, ": max_staleness"), max_staleness.value_or(0), 0);
}

inline bool is_stale(Index version, Index current, std::optional<Index> max_staleness) {
  return max_staleness && version < current - *max_staleness;
}

}  // namespace detail

struct QueueOptions {
  Index capacity = 1024;                 ///< In groups.
  std::optional<Index> max_staleness{};  ///< A group more versions behind than this is dropped.
};

/// What is pushed together is popped together. Any number of threads may call any member.
class GroupQueue {
 public:
  using Timeout = std::optional<std::chrono::milliseconds>;

  explicit GroupQueue(QueueOptions options = {}) : options_(options) {
    detail::check_buffer("GroupQueue", options.capacity, options.max_staleness);
  }

  /// Waits for room. Returns false, and leaves `group` as it is, if the queue is closed or the time
  /// runs out.
  bool push(std::vector<Experience>&& group, Timeout timeout = {}) {
    const Index version = detail::group_version(group);
    std::unique_lock lock(mutex_);
    const auto room = [&] { return closed_ || std::ssize(items_) < options_.capacity; };
    if (!wait(lock, timeout, room) || closed_) {
      return false;
    }
    items_.push_back({std::move(group), version});
    drop_stale();
    return true;
  }

  /// Waits for the oldest group. Returns nothing if the time runs out, or once the queue is closed
  /// and empty.
  std::optional<std::vector<Experience>> pop(Timeout timeout = {}) {
    std::unique_lock lock(mutex_);
    wait(lock, timeout, [&] { return closed_ || !items_.empty(); });
    if (items_.empty()) {
      return std::nullopt;
    }
    std::vector<Experience> group = std::move(items_.front().rows);
    items_.pop_front();
    changed_.notify_all();
    return group;
  }

  /// Tells the queue the trainer's version, against which staleness is measured.
  void set_version(Index version) {
    const std::lock_guard lock(mutex_);
    version_ = version;
    drop_stale();
  }

  /// Refuses further groups, and wakes every thread that waits. What is queued can still be popped.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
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
  };

  template <class Ready>
  bool wait(std::unique_lock<std::mutex>& lock, Timeout timeout, Ready ready) {
    if (timeout) {
      return changed_.wait_for(lock, *timeout, ready);
    }
    changed_.wait(lock, ready);
    return true;
  }

  void drop_stale() {
    stale_ += static_cast<Index>(std::erase_if(items_, [&](const Item& item) {
      return detail::is_stale(item.version, version_, options_.max_staleness);
    }));
    changed_.notify_all();
  }

  QueueOptions options_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> items_;
  Index version_ = 0;
  Index stale_ = 0;
  bool closed_ = false;
};

}  // namespace cohort
