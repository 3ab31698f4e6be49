// Keeps the Cpu backend's large blocks for reuse, since fresh pages cost a fault each.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "cohort/core/backend.hpp"

namespace cohort::detail {

class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  Allocation allocate(std::size_t bytes) {
    if (!kPooling) {
      return Allocation::host(bytes);
    }
    if (bytes < kSmallest) {
      return new_block(bytes);
    }
    Idle::node_type block = take(bytes);
    void* data = block.mapped().data();
    // The map's node travels with the block, so that giving it back cannot throw.
    return {data, [pool = shared_from_this(), block = std::move(block)](void*) mutable {
              const std::lock_guard lock(pool->mutex_);
              pool->idle_.insert(std::move(block));
            }};
  }

 private:
  using Idle = std::multimap<std::size_t, Allocation>;

  // Aligned by hand. The aligned allocator of glibc cannot reuse a freed block for one of the same
  // size once something small stands beside it, so a long-lived process would keep growing.
  static Allocation new_block(std::size_t bytes) {
    constexpr std::size_t kAlignment = 64;
    std::size_t room = bytes + kAlignment;
    void* const block = ::operator new(room);
    void* data = block;
    return {std::align(kAlignment, bytes, data, room),
            [block](void*) { ::operator delete(block); }};
  }

  Idle::node_type take(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto fit = idle_.lower_bound(bytes);
    if (fit != idle_.end() && fit->first / 2 <= bytes) {
      return idle_.extract(fit);
    }
    // Free as much as we are about to take, so that idle blocks never raise the peak.
    for (std::size_t freed = 0; freed < bytes && !idle_.empty();) {
      auto victim = idle_.lower_bound(bytes);
      if (victim != idle_.begin()) {
        --victim;
      }
      freed += victim->first;
      idle_.erase(victim);
    }
    return idle_.extract(idle_.emplace(bytes, new_block(bytes)));
  }

  // Reuse would hide overruns and stale pointers from AddressSanitizer.
#if defined(__SANITIZE_ADDRESS__)
  static constexpr bool kPooling = false;
#else
  static constexpr bool kPooling = true;
#endif
  static constexpr std::size_t kSmallest = std::size_t{64} << 10;

  std::mutex mutex_;
  Idle idle_;
};

}  // namespace cohort::detail
