// A device's work and memory, in order, with repeated work replayed as a graph.
//
// Inside `repeated`, launches are not made but written down, arguments and all. A list that has
// been seen before is captured as a graph, and from then on takes one launch. Since lists are
// compared byte for byte, a stale graph is never used.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cohort/backend/cuda/product.hpp"
#include "cohort/core/backend.hpp"

namespace cohort::detail::gpu {

/// `Runtime` is one stream of a device: CudaRuntime, or the tests' emulation of it.
template <class Runtime>
class Queue : public std::enable_shared_from_this<Queue<Runtime>> {
 public:
  explicit Queue(int device) : runtime_(device) {}

  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  ~Queue() {
    for (void* block : released_) {
      runtime_.release(block);
    }
    for (const auto& [size, blocks] : spare_) {
      for (void* block : blocks) {
        runtime_.release(block);
      }
    }
  }

  Allocation allocate(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    auto self = this->shared_from_this();
    if (!recording_) {
      return {runtime_.allocate(bytes), [self](void* block) { self->release(block); }};
    }
    // The same requests in the same order get the same addresses, or no list would come again.
    const std::size_t size = std::bit_ceil(std::max<std::size_t>(bytes, 256));
    std::set<void*>& spare = spare_[size];
    void* block = spare.empty() ? runtime_.allocate(size) : spare.extract(spare.begin()).value();
    return {block, [self, size](void* returned) { self->keep(returned, size); }};
  }

  template <class Kernel>
  void launch(const Kernel& kernel) {
    if (kernel.blocks() > 0) {
      submit(kernel);
    }
  }

  void multiply(const Product& product) { submit(product); }

  /// Calls `use(runtime)`, after all earlier work has been given to it.
  template <class Use>
  auto with_runtime(const Use& use) {
    const std::lock_guard lock(mutex_);
    flush();
    return use(runtime_);
  }

  template <class Work>
  void repeated(const Work& work) {
    const std::lock_guard lock(mutex_);
    const bool was_recording = std::exchange(recording_, true);
    try {
      work();
    } catch (...) {
      recording_ = was_recording;
      flush();
      throw;
    }
    recording_ = was_recording;
    flush();
  }

  Index graph_launches() const { return graph_launches_; }

 private:
  // Makes the launch whose arguments start at `bytes`, and returns their size.
  using Player = std::size_t (*)(Runtime&, const char* bytes);
  static constexpr std::size_t kRememberedBytes = std::size_t{16} << 20;

  template <class T>
  static T read(const char* bytes) {
    std::array<char, sizeof(T)> own;
    std::copy_n(bytes, sizeof(T), own.begin());
    return std::bit_cast<T>(own);
  }

  template <class T>
  void write(const T& value) {
    list_.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  template <class Command>
  static std::size_t play_one(Runtime& runtime, const char* bytes) {
    runtime.launch(read<Command>(bytes));
    return sizeof(Command);
  }

  template <class Command>
  void submit(const Command& command) {
    const std::lock_guard lock(mutex_);
    if (recording_) {
      write(Player{&play_one<Command>});
      write(command);
    } else {
      runtime_.launch(command);
    }
  }

  void play(const std::string& list) {
    for (const char* next = list.data(); next != list.data() + list.size();) {
      const auto player = read<Player>(next);
      next += sizeof(Player);
      next += player(runtime_, next);
    }
  }

  void flush() {
    if (list_.empty()) {
      return;
    }
    if (remembered_bytes_ > kRememberedBytes) {
      graphs_.clear();
      remembered_bytes_ = 0;
    }
    const auto [entry, is_new] = graphs_.try_emplace(std::exchange(list_, {}));
    const std::string& list = entry->first;
    if (is_new) {
      remembered_bytes_ += list.size();
      play(list);
    } else {
      if (!entry->second) {
        entry->second = runtime_.capture([&] { play(list); });
      }
      runtime_.replay(*entry->second);
      ++graph_launches_;
    }
    for (void* block : std::exchange(released_, {})) {
      runtime_.release(block);
    }
  }

  void release(void* block) {
    const std::lock_guard lock(mutex_);
    if (list_.empty()) {
      runtime_.release(block);
    } else {
      released_.push_back(block);
    }
  }

  void keep(void* block, std::size_t size) {
    const std::lock_guard lock(mutex_);
    spare_[size].insert(block);
  }

  Runtime runtime_;
  std::recursive_mutex mutex_;
  bool recording_ = false;
  std::string list_;
  std::vector<void*> released_;                   // blocks that the list may still use
  std::map<std::size_t, std::set<void*>> spare_;  // the blocks of repeated work, by size
  std::unordered_map<std::string, std::optional<typename Runtime::Graph>> graphs_;
  std::size_t remembered_bytes_ = 0;
  Index graph_launches_ = 0;
};

}  // namespace cohort::detail::gpu
