// The Cuda backend with a CPU in place of the CUDA runtime: the same kernels, launches and graphs.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include "cohort/backend/cuda/device.hpp"
#include "gpu/generic_forms.hpp"
#include "kernels/block.hpp"
#include "kernels/device_memory.hpp"

namespace cohort::test {

/// It refuses what CUDA or cuBLAS would: host pointers, leading dimensions that are too short, and
/// copies or allocations during a capture.
class EmulatedRuntime {
  using Product = detail::gpu::Product;

 public:
  using Graph = std::vector<std::function<void()>>;

  bool reversed = false;  ///< runs blocks, warps and lanes from the last to the first
  Index round_trips = 0;
  DeviceMemory memory;
  GenericForms generic;

  explicit EmulatedRuntime(int) {}

  void* allocate(std::size_t bytes) {
    expect(capture_ == nullptr, "an allocation during a capture");
    return memory.allocate(bytes);
  }

  void release(void* block) { memory.release(block); }

  void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
    expect(capture_ == nullptr, "a copy during a capture");
    expect(memory.holds(to) == (direction != Direction::to_host) &&
               memory.holds(from) == (direction != Direction::to_backend),
           "a copy in the wrong direction");
    round_trips += direction == Direction::within_backend ? 0 : 1;
    memory.open_for([&] { std::memcpy(to, from, bytes); });
  }

  void synchronize() { ++round_trips; }

  void launch(const Product& product) {
    expect(memory.holds(product.a.data) && memory.holds(product.b.data) && memory.holds(product.c),
           "a product of host memory");
    expect(product.m > 0 && product.n > 0 && product.k > 0 && product.c_leading >= product.m &&
               product.a.leading >= (product.a.transposed != 0 ? product.k : product.m) &&
               product.b.leading >= (product.b.transposed != 0 ? product.n : product.k),
           "a product that cuBLAS would refuse");
    const auto as_typed = product.type == Product::Type::bfloat ? multiply<bf16> : multiply<float>;
    enqueue([product, as_typed] { as_typed(product); });
  }

  template <class Kernel>
  void launch(Kernel kernel) {
    using Shared = typename Kernel::Shared;
    static_assert(sizeof(Kernel) <= 4096 && sizeof(Shared) <= 48 << 10);
    check_arguments(kernel);
    note_generic(kernel);
    enqueue([this, kernel] {
      const auto shared = std::make_unique<Shared>();
      run_blocks(kernel.blocks(), shared.get(), sizeof(Shared),
                 [&](EmulatedBlock::Thread thread) { kernel(thread, *shared); });
    });
  }

  Graph capture(const std::function<void()>& work) {
    Graph graph;
    capture_ = &graph;
    work();
    capture_ = nullptr;
    return graph;
  }

  void replay(const Graph& graph) {
    for (const auto& node : graph) {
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

  void enqueue(std::function<void()> node) {
    if (capture_ != nullptr) {
      capture_->push_back(std::move(node));
    } else {
      memory.open_for(node);
    }
  }

  void run_blocks(Index blocks, void* shared, std::size_t shared_bytes,
                  const std::function<void(EmulatedBlock::Thread)>& body) const {
    for (Index i = 0; i < blocks; ++i) {
      std::memset(shared, 0xFF, shared_bytes);  // NaNs
      EmulatedBlock::instance().run(reversed ? blocks - 1 - i : i, reversed, body);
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
    for (std::size_t i = 0; i < size; i += sizeof(void*)) {
      const bool whole = std::memchr(members + i, 0, sizeof(void*)) == nullptr;
      expect(whole || capture_ == nullptr, "padding, which keeps lists apart, in ", name);
      const void* word = nullptr;
      std::memcpy(&word, static_cast<const char*>(kernel) + i, sizeof(word));
      const auto top = reinterpret_cast<std::uintptr_t>(word) >> 40;
      const bool is_address = whole && top > 0 && top < 256;
      expect(!is_address || memory.holds(word), "a host pointer in ", name);
    }
  }

  // The definition of GEMM in BLAS.
  template <class E>
  static void multiply(const Product& p) {
    const auto at = [](const detail::gpu::Factor& factor, Index row, Index column) -> float {
      const E* values = static_cast<const E*>(factor.data);
      return factor.transposed != 0 ? values[column + row * factor.leading]
                                    : values[row + column * factor.leading];
    };
    for (Index j = 0; j < p.n; ++j) {
      for (Index i = 0; i < p.m; ++i) {
        float sum = 0;
        for (Index k = 0; k < p.k; ++k) {
          sum += at(p.a, i, k) * at(p.b, k, j);
        }
        float& out = p.c[i + j * p.c_leading];
        out = p.beta == 0 ? sum : sum + p.beta * out;
      }
    }
  }

  Graph* capture_ = nullptr;
};

using Emulated = detail::gpu::DeviceBackend<EmulatedRuntime>;

inline EmulatedRuntime& runtime_of(const Emulated& backend) {
  return *queue_of(backend).with_runtime([](EmulatedRuntime& runtime) { return &runtime; });
}

}  // namespace cohort::test
