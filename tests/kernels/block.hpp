// Runs one block of a kernel on the CPU, with a fiber for each of its threads.
//
// A warp runs until all its lanes wait at a barrier, and only then does the next one start. That is
// as far apart as a GPU could let them drift, so a missing barrier reads stale or unwritten shared
// memory in one of the two orders. An asynchronous copy spoils its target when it starts, and fills
// it only when its thread waits for it.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <span>

#include "cohort/backend/cuda/thread.hpp"

namespace cohort::test {

/// A kernel's `thread`, as cohort/backend/cuda/thread.hpp describes it.
struct EmulatedThread {
  using Words = detail::gpu::Words;
  struct Fiber;

  Fiber* fiber;  // null in a kernel whose threads never meet
  Index number;
  int index;

  Index block() const { return number; }
  int id() const { return index; }
  void sync() const;

  template <class V>
  V read(const V* from) const {
    check_alignment(from, alignof(V));
    V value;
    std::memcpy(&value, static_cast<const void*>(from), sizeof(V));
    return value;
  }

  template <class V>
  void write(V* to, const V& value) const {
    check_alignment(to, alignof(V));
    std::memcpy(static_cast<void*>(to), &value, sizeof(V));
  }

  void copy_async(Words* to, const Words* from, bool real) const {
    check_alignment(from, alignof(Words));
    start_copy(to, real ? read(from) : Words{});
  }

  void commit() const;

  template <int kGroups>
  void wait(detail::gpu::Pending<kGroups>) const {
    finish_copies(kGroups);
  }

  template <class T>
  T exchange(T value, int mask) const {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof(T));
    bits = exchange_bits(bits, mask);
    std::memcpy(&value, &bits, sizeof(T));
    return value;
  }

  Words load_matrices(const Words* row) const;
  Words load_transposed(const Words* row) const;
  void multiply(detail::gpu::Patch& sums, const Words& left, const Words& right) const;

 private:
  void check_alignment(const void* address, std::size_t alignment) const;
  void start_copy(Words* to, const Words& value) const;
  void finish_copies(int groups_left) const;
  std::uint64_t exchange_bits(std::uint64_t bits, int mask) const;
};

struct EmulatedBlock {
  Index number;
  int threads;
  std::span<char> shared;
  bool reversed;  ///< runs warps and lanes from the last to the first
};

/// Throws at what a GPU would fault or hang on, and at bank conflicts in a load of matrices.
void run_block(const EmulatedBlock& block, const std::function<void(EmulatedThread)>& body);

}  // namespace cohort::test
