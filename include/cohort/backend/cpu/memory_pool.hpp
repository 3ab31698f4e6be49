// Cuts the Cpu backend's large blocks from chunks that it keeps, since fresh pages cost a fault
// each. Chunks ask for huge pages, which make streaming through the weights a fifth faster.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <set>
#include <utility>

#if defined(__linux__)
#include <sys/mman.h>
#endif

#include "cohort/core/backend.hpp"

namespace cohort::detail {

class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  Allocation allocate(std::size_t bytes) {
    if (!kPooling || bytes < kSmallest) {
      return Allocation::host(bytes);
    }
    const Pieces::iterator piece = take(bytes);
    return {piece->first, [pool = shared_from_this(), piece](void*) { pool->give_back(piece); }};
  }

 private:
  using Idle = std::set<std::pair<std::size_t, char*>>;  // by size, then by address

  struct Piece {
    std::size_t bytes;
    std::shared_ptr<void> chunk;
    Idle::node_type entry{};  // held while in use, so that giving it back cannot throw
  };
  using Pieces = std::map<char*, Piece>;

  // The smallest idle piece that fits, less what is left over.
  Pieces::iterator take(std::size_t bytes) {
    if (bytes > std::size_t{1} << 62) {
      throw std::bad_alloc();
    }
    bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    const std::lock_guard lock(mutex_);
    if (idle_.lower_bound({bytes, nullptr}) == idle_.end()) {
      add_chunk(std::max(bytes, kChunk));
    }
    const auto fit = idle_.lower_bound({bytes, nullptr});
    const auto piece = pieces_.find(fit->second);
    if (fit->first - bytes >= kSmallest) {
      add_idle(fit->second + bytes, fit->first - bytes, piece->second.chunk);
      piece->second.bytes = bytes;
    }
    piece->second.entry = idle_.extract(fit);
    return piece;
  }

  // Joins the piece with its idle neighbours.
  void give_back(Pieces::iterator piece) {
    const std::lock_guard lock(mutex_);
    Idle::node_type entry = std::move(piece->second.entry);
    const auto joins = [&](Pieces::iterator other) {
      return other != pieces_.end() && other->second.chunk == piece->second.chunk &&
             idle_.erase({other->second.bytes, other->first}) > 0;
    };
    const auto absorb_next = [&] {
      piece->second.bytes += std::next(piece)->second.bytes;
      pieces_.erase(std::next(piece));
    };
    if (joins(std::next(piece))) {
      absorb_next();
    }
    if (piece != pieces_.begin() && joins(std::prev(piece))) {
      --piece;
      absorb_next();
    }
    entry.value() = {piece->second.bytes, piece->first};
    idle_.insert(std::move(entry));
  }

  // Unused chunks were all too small. They go first, so that they never raise the peak.
  void add_chunk(std::size_t bytes) {
    std::erase_if(pieces_, [&](const auto& piece) {
      return piece.second.chunk.use_count() == 1 &&
             idle_.erase({piece.second.bytes, piece.first}) > 0;
    });
    std::size_t room = bytes + kHugePage;
    void* start = ::operator new(room);
    const std::shared_ptr<void> chunk(start, [](void* data) { ::operator delete(data); });
    std::align(kHugePage, bytes, start, room);
#if defined(MADV_HUGEPAGE)
    madvise(start, bytes, MADV_HUGEPAGE);  // only a hint
#endif
    add_idle(static_cast<char*>(start), bytes, chunk);
  }

  void add_idle(char* start, std::size_t bytes, const std::shared_ptr<void>& chunk) {
    Idle entry{{bytes, start}};
    pieces_.emplace(start, Piece{bytes, chunk});
    idle_.merge(entry);
  }

  // Reuse would hide overruns and stale pointers from AddressSanitizer.
#if defined(COHORT_DETAIL_ASAN)
  static constexpr bool kPooling = false;
#else
  static constexpr bool kPooling = true;
#endif
  static constexpr std::size_t kAlignment = 64;
  static constexpr std::size_t kSmallest = std::size_t{32} << 10;
  static constexpr std::size_t kHugePage = std::size_t{2} << 20;
  static constexpr std::size_t kChunk = std::size_t{32} << 20;

  std::mutex mutex_;
  Pieces pieces_;
  Idle idle_;
};

}  // namespace cohort::detail
