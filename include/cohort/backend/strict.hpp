// A test backend that stands in for a device. It needs POSIX.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <map>
#include <memory>
#include <numeric>
#include <vector>

#include "cohort/core/backend.hpp"
#include "cohort/core/error.hpp"
#include "cohort/core/random.hpp"

namespace cohort {
namespace detail {

/// One mapping that holds every allocation, so that one call opens or closes them all.
class GuardedArena {
 public:
  explicit GuardedArena(std::size_t capacity) : capacity_(capacity) {
    void* start =
        mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) {
      fail<Error>("Strict: cannot map ", capacity, " bytes");
    }
    start_ = static_cast<char*>(start);
  }

  GuardedArena(const GuardedArena&) = delete;
  GuardedArena& operator=(const GuardedArena&) = delete;
  ~GuardedArena() { munmap(start_, capacity_); }

  /// Keeps the memory readable and writable while it lives.
  class Open {
   public:
    explicit Open(const GuardedArena& arena) : arena_(arena) {
      if (mprotect(arena_.start_, arena_.extent_, PROT_READ | PROT_WRITE) != 0) {
        fail<Error>("Strict: cannot open ", arena_.extent_, " bytes");
      }
    }
    Open(const Open&) = delete;
    Open& operator=(const Open&) = delete;
    ~Open() { mprotect(arena_.start_, arena_.extent_, PROT_NONE); }

   private:
    const GuardedArena& arena_;
  };

  /// The first gap that fits.
  char* take(std::size_t bytes) {
    char* place = start_;
    for (const auto& [block, size] : blocks_) {
      if (static_cast<std::size_t>(block - place) > bytes) {
        break;
      }
      place = block + (size / 64 + 1) * 64;
    }
    const std::size_t end = static_cast<std::size_t>(place - start_) + bytes;
    if (bytes > capacity_ || end > capacity_) {
      fail<Error>("Strict: ", bytes, " more bytes exceed its capacity of ", capacity_);
    }
    blocks_[place] = bytes;
    extent_ = std::max(extent_, end);
    return place;
  }

  void give_back(void* block) { blocks_.erase(static_cast<char*>(block)); }

  /// Whether the range lies inside one live allocation.
  bool holds(const void* data, std::size_t bytes) const {
    const char* first = static_cast<const char*>(data);
    auto block = blocks_.upper_bound(first);
    if (block == blocks_.begin()) {
      return false;
    }
    --block;
    return std::less_equal<>()(first + bytes, block->first + block->second);
  }

 private:
  char* start_ = nullptr;
  std::size_t capacity_;
  std::size_t extent_ = 0;
  std::map<char*, std::size_t, std::less<>> blocks_;
};

}  // namespace detail

/// Has the three functions and nothing else, and breaks code that assumes more. Its memory faults
/// when touched outside `copy` and `for_each`, and starts as NaN. `copy` checks its direction, and
/// `for_each` runs in shuffled order. For one thread at a time.
class Strict {
 public:
  using space = Device;

  explicit Strict(std::size_t capacity = std::size_t{1} << 32)
      : arena_(std::make_shared<detail::GuardedArena>(capacity)) {}

  Allocation allocate(std::size_t bytes) {
    Allocation memory(arena_->take(bytes),
                      [arena = arena_](void* data) { arena->give_back(data); });
    const detail::GuardedArena::Open open(*arena_);
    std::memset(memory.data(), 0xFF, bytes);
    return memory;
  }

  void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
    if (arena_->holds(to, bytes) != (direction != Direction::to_host) ||
        arena_->holds(from, bytes) != (direction != Direction::to_backend)) {
      fail<Error>("Strict: a copy of ", bytes,
                  " bytes has the wrong direction, or overruns an allocation");
    }
    const detail::GuardedArena::Open open(*arena_);
    std::memcpy(to, from, bytes);
  }

  template <class F>
  void for_each(Index n, F f) {
    static_assert(std::is_trivially_copyable_v<F>, "a device could not take this functor");
    std::vector<Index> order(static_cast<std::size_t>(n));
    std::iota(order.begin(), order.end(), 0);
    cohort::shuffle(order, RandomStream(++calls_));
    const detail::GuardedArena::Open open(*arena_);
    for (const Index i : order) {
      f(i);
    }
  }

 private:
  std::shared_ptr<detail::GuardedArena> arena_;
  std::uint64_t calls_ = 0;
};

template <>
inline constexpr bool batch_invariant<Strict> = true;

}  // namespace cohort
