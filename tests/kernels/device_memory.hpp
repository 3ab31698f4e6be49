// Memory that behaves as a GPU's: the host cannot touch it, and new blocks hold no useful values.
#pragma once

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"

namespace cohort::test {

/// Under ASan, all but the bytes that were asked for is poisoned. Released blocks are soon reused.
class DeviceMemory {
 public:
  bool guarded = true;  ///< shutting the host out costs time for each page at each launch

  DeviceMemory()
      : start_(static_cast<char*>(
            mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    require(start_ != MAP_FAILED, "emulation: cannot map memory");
  }

  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;

  ~DeviceMemory() {
    ASAN_UNPOISON_MEMORY_REGION(start_, used_);
    munmap(start_, kBytes);
  }

  /// A block that is not `real` is only an address, so it may have any size.
  void* allocate(std::size_t bytes, bool real) {
    const std::size_t size = round_up(static_cast<Index>(bytes), kGap) + kGap;
    peak_ = std::max(peak_, now_ += static_cast<Index>(size));
    if (!real) {
      return unreal_.emplace(reinterpret_cast<void*>(next_unreal_ += kGap), size).first->first;
    }
    std::vector<char*>& spare = spare_[size];
    if (spare.empty()) {
      require(used_ + size <= kBytes, "emulation: out of memory");
      spare.push_back(start_ + used_);
      ASAN_POISON_MEMORY_REGION(spare.back(), size);
      used_ += size;
    }
    char* block = spare.back();
    spare.pop_back();
    live_[block] = size;
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    fresh_.emplace_back(block, bytes);
    return block;
  }

  void release(void* block) {
    if (const auto unreal = unreal_.extract(block)) {
      now_ -= static_cast<Index>(unreal.mapped());
      return;
    }
    const auto [start, size] = *live_.find(static_cast<char*>(block));
    now_ -= static_cast<Index>(size);
    live_.erase(start);
    std::erase_if(fresh_, [block](const auto& fresh) { return fresh.first == block; });
    ASAN_POISON_MEMORY_REGION(start, size);
    spare_[size].push_back(start);
  }

  bool holds(const void* address) const { return address >= start_ && address <= start_ + used_; }
  std::size_t live_blocks() const { return live_.size() + unreal_.size(); }
  Index peak_bytes() const { return peak_; }

  /// Makes the memory readable while `work` runs.
  template <class Work>
  void open_for(const Work& work) {
    if (open_ < used_) {
      mprotect(start_, open_ = used_, PROT_READ | PROT_WRITE);
    }
    for (const auto& [block, bytes] : fresh_) {
      std::memset(block, 0xFF, bytes);  // NaNs
    }
    fresh_.clear();
    work();
    if (guarded) {
      mprotect(start_, std::exchange(open_, 0), PROT_NONE);
    }
  }

 private:
  static constexpr std::size_t kBytes = std::size_t{1} << 30;
  static constexpr Index kGap = 256;

  char* start_;
  std::size_t used_ = kGap;
  std::size_t open_ = 0;
  Index now_ = 0;
  Index peak_ = 0;
  std::uintptr_t next_unreal_ = std::uintptr_t{1} << 56;
  std::map<void*, std::size_t> unreal_;
  std::map<char*, std::size_t> live_;
  std::map<std::size_t, std::vector<char*>> spare_;
  std::vector<std::pair<char*, std::size_t>> fresh_;
};

}  // namespace cohort::test
