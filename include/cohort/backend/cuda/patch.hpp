// The operands of the tensor cores, 16 × 16 at a time, and their way from memory to the lanes.
//
// Tensor cores take bf16. Where 8 bits are not enough, a value is split into two terms, a high and
// a low one, which keep 16. A sum takes its steps of 16 in order, and a step of zeros changes no
// bit. So a result does not depend on the tiles, nor on the rows beside it.
#pragma once

#include <cstdint>

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/core/number.hpp"

namespace cohort::detail::gpu {

inline constexpr int kPatch = 16;

/// Which of a lane's two rows has the value `i` of a Patch.
COHORT_HOST_DEVICE constexpr int half_of(int i) {
  return i / 2 % 2;
}

/// Where the value `i` of a Patch stands, for a sum or a left factor.
template <class Thread>
COHORT_DEVICE int patch_row(Thread thread, int i) {
  return lane_of(thread) / 4 + 8 * half_of(i);
}

template <class Thread>
COHORT_DEVICE int patch_column(Thread thread, int i) {
  return lane_of(thread) % 4 * 2 + i % 2 + i / 4 * 8;
}

/// A left factor with the values `at(row, step)`.
template <class Thread, class F>
COHORT_DEVICE Patch left_patch(Thread thread, const F& at) {
  Patch patch;
  COHORT_UNROLL
  for (int i = 0; i < 8; ++i) {
    patch.at[i] = at(patch_row(thread, i), patch_column(thread, i));
  }
  return patch;
}

/// A right factor with the values `at(step, column)`.
template <class Thread, class F>
COHORT_DEVICE Patch right_patch(Thread thread, const F& at) {
  Patch patch;
  COHORT_UNROLL
  for (int i = 0; i < 8; ++i) {
    patch.at[i] =
        at(lane_of(thread) % 4 * 2 + i % 2 + 8 * half_of(i), lane_of(thread) / 4 + i / 4 * 8);
  }
  return patch;
}

// nvcc would fuse these with the operations beside them in some kernels, and not in others.
COHORT_DEVICE float rounded_sum(float a, float b) {
#if defined(__CUDA_ARCH__)
  return __fadd_rn(a, b);
#else
  return a + b;
#endif
}

COHORT_DEVICE float rounded_product(float a, float b) {
#if defined(__CUDA_ARCH__)
  return __fmul_rn(a, b);
#else
  return a * b;
#endif
}

COHORT_DEVICE std::uint32_t nearest_pair(float first, float second) {
#if defined(__CUDA_ARCH__)
  std::uint32_t word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(second), "f"(first));
  return word;
#else
  return std::uint32_t{bf16::nearest(second).bits} << 16 | bf16::nearest(first).bits;
#endif
}

struct Terms {
  Words high;
  Words low;
};

COHORT_DEVICE Terms terms_of(const Patch& values) {
  Terms terms;
  COHORT_UNROLL
  for (int i = 0; i < 4; ++i) {
    const float first = values.at[2 * i];
    const float second = values.at[2 * i + 1];
    const std::uint32_t high = nearest_pair(first, second);
    terms.high.at[i] = high;
    terms.low.at[i] = nearest_pair(rounded_sum(first, -bit_cast<float>(high << 16)),
                                   rounded_sum(second, -bit_cast<float>(high >> 16 << 16)));
  }
  return terms;
}

/// sums += left · right, with so many terms of each. Two low terms make too little to count.
template <int kTerms = 2, class Thread>
COHORT_DEVICE void add_product(Thread thread, Patch& sums, const Terms& left, const Terms& right) {
  if constexpr (kTerms == 2) {
    thread.multiply(sums, left.low, right.high);
    thread.multiply(sums, left.high, right.low);
  }
  thread.multiply(sums, left.high, right.high);
}

template <class V>
COHORT_HOST_DEVICE bool is_aligned_for(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % alignof(V) == 0;
}

template <class Thread>
COHORT_DEVICE Patch read_aligned_eight(Thread thread, const float* from) {
  const Quad a = thread.read(reinterpret_cast<const Quad*>(from));
  const Quad b = thread.read(reinterpret_cast<const Quad*>(from + 4));
  return {{a.at[0], a.at[1], a.at[2], a.at[3], b.at[0], b.at[1], b.at[2], b.at[3]}};
}

/// Eight values of a row from `first` on, with zeros from `end` on.
template <class Thread, class E>
COHORT_DEVICE Patch read_eight(Thread thread, const E* row, int first, int end) {
  if constexpr (std::is_same_v<E, float>) {
    if (first + 8 <= end && is_aligned_for<Quad>(row + first)) {
      return read_aligned_eight(thread, row + first);
    }
  }
  Patch values;
  COHORT_UNROLL
  for (int i = 0; i < 8; ++i) {
    values.at[i] = first + i < end ? static_cast<float>(row[first + i]) : 0;
  }
  return values;
}

struct alignas(8) Pair {
  float at[2];
};

/// Writes the values `i` and `i + 1` of a patch to `row[column]` and on, as far as `end`.
template <class Thread>
COHORT_DEVICE void write_pair(Thread thread, const Patch& values, int i, float* row, int column,
                              int end) {
  if (column + 1 < end && is_aligned_for<Pair>(row + column)) {
    thread.write(reinterpret_cast<Pair*>(row + column), Pair{{values.at[i], values.at[i + 1]}});
  } else if (column < end) {
    row[column] = values.at[i];
    if (column + 1 < end) {
      row[column + 1] = values.at[i + 1];
    }
  }
}

/// 2-byte values in shared memory. The spare word spreads eight rows over all the banks.
template <int kRows, int kColumns>
struct Tile {
  Words words[kRows][kColumns / 8 + 1];

  /// The patch at `row` and `column`, as a left factor.
  template <class Thread>
  COHORT_DEVICE Words left(Thread thread, int row, int column) const {
    const int lane = lane_of(thread);
    return thread.load_matrices(&words[row + lane % 16][column / 8 + lane / 16]);
  }

  /// As a right factor.
  template <class Thread>
  COHORT_DEVICE Words right(Thread thread, int row, int column) const {
    const int lane = lane_of(thread);
    return thread.load_transposed(&words[row + lane % 16][column / 8 + lane / 16]);
  }

  /// Its transpose, as a right factor.
  template <class Thread>
  COHORT_DEVICE Words transposed_right(Thread thread, int row, int column) const {
    const int lane = lane_of(thread);
    return thread.load_matrices(&words[row + lane % 8 + lane / 16 * 8][column / 8 + lane / 8 % 2]);
  }
};

}  // namespace cohort::detail::gpu
