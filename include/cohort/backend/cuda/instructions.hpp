// A kernel's `thread` on a GPU. thread.hpp says what each function does.
#pragma once

#if !defined(__CUDACC__)
#error "cohort::Cuda needs nvcc: include cohort/backend/cuda.hpp from a .cu file"
#endif

#include <cuda_runtime.h>

#include <cstdint>

#include "cohort/backend/cuda/thread.hpp"

namespace cohort::detail::gpu {

struct CudaThread {
  COHORT_DEVICE Index block() const { return blockIdx.x; }
  COHORT_DEVICE int id() const { return static_cast<int>(threadIdx.x); }
  COHORT_DEVICE void sync() const { __syncthreads(); }

  template <class V>
  COHORT_DEVICE V read(const V* from) const {
    return *from;
  }

  template <class V>
  COHORT_DEVICE void write(V* to, const V& value) const {
    *to = value;
  }

  COHORT_DEVICE void copy_async(Words* to, const Words* from, bool real) const {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(real ? 16 : 0)
                 : "memory");
  }

  COHORT_DEVICE void commit() const { asm volatile("cp.async.commit_group;" ::: "memory"); }

  template <int kGroups>
  COHORT_DEVICE void wait(Pending<kGroups>) const {
    asm volatile("cp.async.wait_group %0;" ::"n"(kGroups) : "memory");
  }

  template <class T>
  COHORT_DEVICE T exchange(T value, int mask) const {
    return __shfl_xor_sync(0xFFFFFFFFU, value, mask);
  }

  COHORT_DEVICE Words load_matrices(const Words* row) const {
    Words words;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
                 : "r"(shared_address(row))
                 : "memory");
    return words;
  }

  COHORT_DEVICE Words load_transposed(const Words* row) const {
    Words words;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
                 : "r"(shared_address(row))
                 : "memory");
    return words;
  }

  COHORT_DEVICE void multiply(Patch& sums, const Words& left, const Words& right) const {
    COHORT_UNROLL
    for (int half = 0; half < 2; ++half) {
      float* const own = sums.at + 4 * half;
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
          "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
          : "+f"(own[0]), "+f"(own[1]), "+f"(own[2]), "+f"(own[3])
          : "r"(left.at[0]), "r"(left.at[1]), "r"(left.at[2]), "r"(left.at[3]),
            "r"(right.at[2 * half]), "r"(right.at[2 * half + 1]));
    }
  }

 private:
  COHORT_DEVICE static std::uint32_t shared_address(const void* pointer) {
    return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
  }
};

/// A kernel with shared memory waits at barriers, so it leaves registers for a second block, or
/// for its `kBlocks`.
template <class Kernel>
inline constexpr int kLeastBlocks = std::is_empty_v<typename Kernel::Shared> ? 0 : 2;

template <class Kernel>
requires(Kernel::kBlocks > 0) inline constexpr int kLeastBlocks<Kernel> = Kernel::kBlocks;

template <class Kernel>
__global__ void __launch_bounds__(kThreadsOf<Kernel>, kLeastBlocks<Kernel>)
    run_kernel(const __grid_constant__ Kernel kernel) {
  extern __shared__ Words shared_memory[];
  kernel(CudaThread(), *reinterpret_cast<typename Kernel::Shared*>(shared_memory));
}

}  // namespace cohort::detail::gpu
