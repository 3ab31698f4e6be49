// The thin layer that the GPU kernels are written against, so that a CPU can run them too.
//
// A kernel is a trivially copyable struct with a type `Shared`, which is its block's shared memory,
// and `operator()(thread, shared)`. A block has kBlockThreads threads, or the kernel's `kThreads`.
// `thread` offers:
//
//     Index block()                 the block's number
//     int id()                      the thread's, within the block
//     void sync()                   a barrier for the whole block
//     V read(from), write(to, v)    several values in one instruction, at an address aligned for V
//     copy_async(to, from, real)    starts to copy 16 bytes to shared memory; zeros unless real
//     commit()                      ends a group of copies
//     wait(Pending<N>)              waits for all but the last N groups
//
// The whole warp must call these together. patch.hpp says which lane holds which values.
//
//     T exchange(value, mask)       the value of lane `lane ^ mask`
//     Words load_matrices(row)      ldmatrix: four 8 × 8 matrices, a row's address from each lane
//     Words load_transposed(row)    the same, with each matrix transposed
//     multiply(sums, left, right)   two of mma.m16n8k16: sums += left · right, all 16 × 16
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cohort/core/config.hpp"

#if defined(__CUDACC__)
#define COHORT_DEVICE __device__ __forceinline__
#else
#define COHORT_DEVICE inline
#endif

// Arrays stay in registers only if the loops over them are unrolled.
#if defined(__CUDA_ARCH__)
#define COHORT_UNROLL _Pragma("unroll")
#define COHORT_UNROLL_4 _Pragma("unroll 4")
#define COHORT_NO_UNROLL _Pragma("unroll 1")
#else
#define COHORT_UNROLL
#define COHORT_UNROLL_4
#define COHORT_NO_UNROLL
#endif

namespace cohort::detail::gpu {

inline constexpr int kLanes = 32;
inline constexpr int kWarps = 8;
inline constexpr int kBlockThreads = kWarps * kLanes;

template <class Kernel>
inline constexpr int kThreadsOf = kBlockThreads;

template <class Kernel>
requires(Kernel::kThreads > 0) inline constexpr int kThreadsOf<Kernel> = Kernel::kThreads;

/// What a block may have on every GPU from sm_80 on.
inline constexpr int kMostShared = 99 << 10;

/// Eight bf16 values, the first of each pair in the low half.
struct alignas(16) Words {
  std::uint32_t at[4];
};

/// A lane's share of 16 × 16 values.
struct Patch {
  float at[8];
};

template <int kGroups>
struct Pending {};

template <class T>
COHORT_HOST_DEVICE constexpr T least(T a, std::type_identity_t<T> b) {
  return a < b ? a : b;
}

template <class Thread>
COHORT_DEVICE int lane_of(Thread thread) {
  return thread.id() % kLanes;
}

template <class Thread>
COHORT_DEVICE int warp_of(Thread thread) {
  return thread.id() / kLanes;
}

/// The sum over each run of kWidth lanes. They all get the same bits.
template <int kWidth = kLanes, class Thread, class T>
COHORT_DEVICE T lane_sum(Thread thread, T value) {
  COHORT_UNROLL
  for (int mask = kWidth / 2; mask > 0; mask /= 2) {
    value += thread.exchange(value, mask);
  }
  return value;
}

template <int kWidth = kLanes, class Thread>
COHORT_DEVICE float lane_max(Thread thread, float value) {
  COHORT_UNROLL
  for (int mask = kWidth / 2; mask > 0; mask /= 2) {
    value = std::fmax(value, thread.exchange(value, mask));
  }
  return value;
}

/// Four values that move in one instruction.
struct alignas(16) Quad {
  float at[4];
};

/// use(i, load(i)) for i = first, first + step, and so on below `end`. A thread has kBatch loads
/// under way at once, where in a plain loop each would wait for the store before it.
template <int kBatch, class Load, class Use>
COHORT_DEVICE void in_batches(int first, int end, int step, const Load& load, const Use& use) {
  for (; first < end; first += kBatch * step) {
    decltype(load(first)) held[kBatch];
    COHORT_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      held[k] = load(least(first + k * step, end - 1));
    }
    COHORT_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * step < end) {
        use(first + k * step, held[k]);
      }
    }
  }
}

/// f(i) for each i below `count`, a thread each.
template <class F>
struct EachThread {
  struct Shared {};
  F f;
  Index count;

  Index blocks() const { return divide_up(count, kBlockThreads); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared&) const {
    const Index i = thread.block() * kBlockThreads + thread.id();
    if (i < count) {
      F local = f;  // for_each does not ask for a const functor
      local(i);
    }
  }
};

/// f(row, column) for each cell of a matrix. A warp takes a stretch of a row.
template <class F>
struct EachCell {
  struct Shared {};
  static constexpr int kStretch = 4 * kLanes;
  F f;
  Index rows;
  Index columns;

  Index blocks() const { return divide_up(rows * divide_up(columns, kStretch), kWarps); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared&) const {
    const Index stretch = thread.block() * kWarps + warp_of(thread);
    const Index row = stretch / divide_up(columns, kStretch);
    const Index first = (stretch - row * divide_up(columns, kStretch)) * kStretch;
    const Index end = row < rows ? least(first + kStretch, columns) : 0;
    for (Index column = first + lane_of(thread); column < end; column += kLanes) {
      f(row, column);
    }
  }
};

/// f(thread, i) for each i below `count`, a warp each.
template <class F>
struct EachWarp {
  struct Shared {};
  F f;
  Index count;

  Index blocks() const { return divide_up(count, kWarps); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared&) const {
    const Index i = thread.block() * kWarps + warp_of(thread);
    if (i < count) {
      f(thread, i);
    }
  }
};

template <class B, class F>
void launch_cells(B& backend, const F& f, Index rows, Index columns) {
  queue_of(backend).launch(EachCell<F>{f, rows, columns});
}

template <class B, class F>
void launch_warps(B& backend, const F& f, Index count) {
  queue_of(backend).launch(EachWarp<F>{f, count});
}

}  // namespace cohort::detail::gpu
