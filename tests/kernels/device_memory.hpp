// Memory that behaves as a GPU's: the host cannot touch it, and new blocks hold no useful values.
#pragma once

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <cstddef>
#include <cstring>
#include <map>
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

  void* allocate(std::size_t bytes) {
    const std::size_t size = round_up(static_cast<Index>(bytes), kGap) + kGap;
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
    const auto [start, size] = *live_.find(static_cast<char*>(block));
    live_.erase(start);
    std::erase_if(fresh_, [block](const auto& fresh) { return fresh.first == block; });
    ASAN_POISON_MEMORY_REGION(start, size);
    spare_[size].push_back(start);
  }

  bool holds(const void* address) const { return address >= start_ && address <= start_ + used_; }
  std::size_t live_blocks() const { return live_.size(); }

  /// Makes the memory readable while `work` runs.
  template <class Work>
  void open_for(const Work& work) {
    mprotect(start_, used_, PROT_READ | PROT_WRITE);
    for (const auto& [block, bytes] : fresh_) {
      std::memset(block, 0xFF, bytes);  // NaNs
    }
    fresh_.clear();
    work();
    if (guarded) {
      mprotect(start_, used_, PROT_NONE);
    }
  }

 private:
  static constexpr std::size_t kBytes = std::size_t{1} << 30;
  static constexpr Index kGap = 256;

  char* start_;
  std::size_t used_ = kGap;
  std::map<char*, std::size_t> live_;
  std::map<std::size_t, std::vector<char*>> spare_;
  std::vector<std::pair<char*, std::size_t>> fresh_;
};

}  // namespace cohort::test
