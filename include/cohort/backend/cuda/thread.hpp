// The thin layer that the GPU kernels are written against, so that a CPU can run them too.
//
// A kernel is a trivially copyable struct with a type `Shared`, which is its block's shared memory,
// and `operator()(thread, shared)`. Every block has kBlockThreads threads, and `thread` offers:
//
//     Index block()               the block's number
//     int id()                    0 to kBlockThreads − 1
//     void sync()                 a barrier for the whole block
//     T exchange(T value, mask)   the value of lane `lane ^ mask`; the whole warp must call it
//
// Kernels that decoding uses have no padding bytes, because a Queue compares launches bytewise.
#pragma once

#include <cmath>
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
#define COHORT_UNROLL_8 _Pragma("unroll 8")
#else
#define COHORT_UNROLL
#define COHORT_UNROLL_8
#endif

namespace cohort::detail::gpu {

inline constexpr int kLanes = 32;
inline constexpr int kWarps = 8;
inline constexpr int kBlockThreads = kWarps * kLanes;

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

/// Gives lane i of each run of kWidth lanes the run's sum of `values[i]`, and spoils the values.
template <class Thread, int kWidth>
COHORT_DEVICE float lane_sums(Thread thread, float (&values)[kWidth]) {
  COHORT_UNROLL
  for (int mask = kWidth / 2; mask > 0; mask /= 2) {
    const bool upper = (thread.id() & mask) != 0;
    COHORT_UNROLL
    for (int i = 0; i < kWidth / 2; ++i) {
      if (i < mask) {
        const float low = values[i];
        const float high = values[i + mask];
        values[i] = (upper ? high : low) + thread.exchange(upper ? low : high, mask);
      }
    }
  }
  return values[0];
}

template <int kWidth = kLanes, class Thread>
COHORT_DEVICE float lane_max(Thread thread, float value) {
  COHORT_UNROLL
  for (int mask = kWidth / 2; mask > 0; mask /= 2) {
    value = std::fmax(value, thread.exchange(value, mask));
  }
  return value;
}

/// Four values that move to and from shared memory in one instruction.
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

/// f(row, column) for each cell of a matrix, a thread each, so that a warp reads along a row.
template <class F>
struct EachCell {
  struct Shared {};
  F f;
  Index rows;
  Index columns;

  Index blocks() const { return divide_up(rows * columns, kBlockThreads); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared&) const {
    const Index i = thread.block() * kBlockThreads + thread.id();
    if (i < rows * columns) {
      f(i / columns, i % columns);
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
