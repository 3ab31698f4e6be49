// The Cuda backend with a CPU in place of the CUDA runtime: the same kernels, launches and graphs.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include "cohort/backend/cuda/device.hpp"
#include "cohort/core/random.hpp"
#include "gpu/generic_forms.hpp"
#include "kernels/block.hpp"
#include "kernels/device_memory.hpp"

namespace cohort::test {

/// Kernels whose threads never meet need no fibers.
template <class Kernel>
inline constexpr bool kIsSolitary = false;

template <class F>
inline constexpr bool kIsSolitary<detail::gpu::EachThread<F>> = true;

template <class F>
inline constexpr bool kIsSolitary<detail::gpu::EachCell<F>> = true;

/// It refuses what CUDA would: host pointers, and waits or allocations during a capture.
class EmulatedRuntime {
 public:
  using Graph = std::vector<std::function<void()>>;

  struct Counts {
    Index launches = 0;  ///< of kernels and copies on the device, alone or in a graph
    Index waits = 0;
    Index captures = 0;
  };

  bool reversed = false;  ///< runs blocks, warps and lanes from the last to the first
  Index multiprocessors = 132;

  /// Set to false before any allocation, it only counts, and so takes a model of any size. Each 32
  /// bits of a download are then a number below 1,000: a token, or a float that is nearly 0.
  bool computes = true;

  /// Stands for a faulty kernel: it gives the forward products that are made in the place of one.
  using Product = detail::gpu::Product<bf16>;
  std::function<std::vector<Product>(const Product&)> rewrite_product;

  Counts counts;
  DeviceMemory memory;
  GenericForms generic;

  explicit EmulatedRuntime(int) {}

  Index processors() const { return multiprocessors; }

  void* allocate(std::size_t bytes) {
    expect(capture_ == nullptr, "an allocation during a capture");
    return memory.allocate(bytes, computes);
  }

  void release(void* block) { memory.release(block); }

  void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
    expect(!computes || (memory.holds(to) == (direction != Direction::to_host) &&
                         memory.holds(from) == (direction != Direction::to_backend)),
           "a copy in the wrong direction");
    if (direction == Direction::within_backend) {
      return enqueue([=] { std::memcpy(to, from, bytes); });
    }
    synchronize();
    if (computes) {
      memory.open_for([&] { std::memcpy(to, from, bytes); });
    } else if (direction == Direction::to_host) {
      std::vector<std::uint32_t> words(bytes / 4 + 1);
      for (std::uint32_t& word : words) {
        word = static_cast<std::uint32_t>(RandomStream().below(1000, invented_++));
      }
      std::memcpy(to, words.data(), bytes);
    }
  }

  void synchronize() {
    expect(capture_ == nullptr, "a wait during a capture");
    ++counts.waits;
  }

  // g++ 12 misplaces the padding of a struct with two long arrays, so the products must have none.
  static_assert(sizeof(detail::gpu::PartialSums) == 2 * sizeof(void*) + 4 * sizeof(int));

  template <class Tiles>
  void launch(const detail::gpu::ProductKernel<bf16, true, Tiles>& kernel) {
    for (const Product& product :
         rewrite_product ? rewrite_product(kernel.product) : std::vector{kernel.product}) {
      launch_kernel(detail::gpu::ProductKernel<bf16, true, Tiles>{product});
    }
  }

  template <class Kernel>
  void launch(const Kernel& kernel) {
    launch_kernel(kernel);
  }

  template <class Kernel>
  void launch_kernel(const Kernel& kernel) {
    using Shared = typename Kernel::Shared;
    static_assert(sizeof(Kernel) <= 4096 && sizeof(Shared) <= detail::gpu::kMostShared);
    check_arguments(kernel);
    note_generic(kernel);
    enqueue([this, kernel] {
      const std::unique_ptr<Shared> shared(new Shared);
      run_blocks({kernel.blocks(),
                  detail::gpu::kThreadsOf<Kernel>,
                  {reinterpret_cast<char*>(shared.get()), sizeof(Shared)},
                  reversed},
                 kIsSolitary<Kernel>, [&](EmulatedThread thread) { kernel(thread, *shared); });
    });
  }

  Graph capture(const std::function<void()>& work) {
    Graph graph;
    capture_ = &graph;
    work();
    capture_ = nullptr;
    ++counts.captures;
    return graph;
  }

  void replay(const Graph& graph) {
    for (const auto& node : graph) {
      enqueue(node);
    }
  }

  /// Work that may touch the device's memory, in its place among the launches.
  void enqueue(const std::function<void()>& node) {
    if (capture_ != nullptr) {
      return capture_->push_back(node);
    }
    ++counts.launches;
    if (computes) {
      memory.open_for(node);
    }
  }

 private:
  static void expect(bool holds, const char* fault, const char* kernel = "") {
    if (!holds) {
      fail<Error>("emulation: ", fault, kernel);
    }
  }

  void note_generic(const auto&) {}

  template <class F>
  void note_generic(const detail::gpu::EachThread<F>&) {
    generic.note<F>();
  }

  // Runs all the blocks that come before `end`.
  static void run_blocks(const EmulatedBlock& end, bool solitary,
                         const std::function<void(EmulatedThread)>& body) {
    const auto in_order = [&](Index i, Index count) { return end.reversed ? count - 1 - i : i; };
    EmulatedBlock block = end;
    for (Index i = 0; i < end.number; ++i) {
      block.number = in_order(i, end.number);
      if (solitary) {
        for (int id = 0; id < block.threads; ++id) {
          body({nullptr, block.number, static_cast<int>(in_order(id, block.threads))});
        }
      } else {
        std::memset(block.shared.data(), 0xFF, block.shared.size());  // NaNs
        run_block(block, body);
      }
    }
  }

  // Only g++ can tell a struct's padding from its members. Others check the kernels that have none.
  template <class Kernel>
  void check_arguments(const Kernel& kernel) const {
    alignas(Kernel) unsigned char members[sizeof(Kernel)];
    std::memset(members, 0xFF, sizeof(Kernel));
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(reinterpret_cast<Kernel*>(members));
#else
    if (!std::has_unique_object_representations_v<Kernel>) {
      return;
    }
#endif
    check_bytes(&kernel, members, sizeof(Kernel), typeid(Kernel).name());
  }

  void check_bytes(const void* kernel, const unsigned char* members, std::size_t size,
                   const char* name) const {
    for (std::size_t i = 0; i + sizeof(void*) <= size && computes; i += sizeof(void*)) {
      const bool whole = std::memchr(members + i, 0, sizeof(void*)) == nullptr;
      const void* word = nullptr;
      std::memcpy(&word, static_cast<const char*>(kernel) + i, sizeof(word));
      // Two sizes in one word can look like an address, but hardly like one that is in use.
      const auto bits = reinterpret_cast<std::uintptr_t>(word);
      const bool is_address = whole && bits >> 40 > 0 && bits >> 48 == 0 &&
                              (bits >> 16 & 0xFFFF) > 0 && !memory.holds(word) && is_mapped(word);
      expect(!is_address, "a host pointer in ", name);
    }
  }

  static bool is_mapped(const void* address) {
    const auto page =
        reinterpret_cast<std::uintptr_t>(address) & -static_cast<std::uintptr_t>(getpagesize());
    return msync(reinterpret_cast<void*>(page), 1, MS_ASYNC) == 0;
  }

  Graph* capture_ = nullptr;
  std::uint64_t invented_ = 0;
};

using Emulated = detail::gpu::DeviceBackend<EmulatedRuntime>;

inline EmulatedRuntime& runtime_of(const Emulated& backend) {
  return *queue_of(backend).with_runtime([](EmulatedRuntime& runtime) { return &runtime; });
}

}  // namespace cohort::test

template <>
inline constexpr bool cohort::batch_invariant<cohort::test::Emulated> = true;
