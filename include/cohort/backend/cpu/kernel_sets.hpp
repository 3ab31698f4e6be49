// The kernels compiled for each instruction set, and the choice between them at run time.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "cohort/backend/cpu/instruction_set.hpp"
#include "cohort/backend/cpu/kernel_table.hpp"

#define COHORT_KERNEL_INLINE inline __attribute__((always_inline))
#if defined(COHORT_DETAIL_ASAN)  // checked and unrolled, the kernels take minutes to compile
#define COHORT_UNROLL
#else
#define COHORT_UNROLL _Pragma("GCC unroll 32")
#endif

namespace cohort::detail {
namespace portable {
#include "cohort/backend/cpu/sets/portable.inc"
}  // namespace portable

#if defined(__x86_64__)

// Functions between the two macros may use the named instructions, with no -march flag.
#define COHORT_PRAGMA(...) _Pragma(#__VA_ARGS__)
#if defined(__clang__)
#define COHORT_BEGIN_TARGET(features) \
  COHORT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define COHORT_END_TARGET COHORT_PRAGMA(clang attribute pop)
#else
#define COHORT_BEGIN_TARGET(features) \
  COHORT_PRAGMA(GCC push_options) COHORT_PRAGMA(GCC target(features))
#define COHORT_END_TARGET COHORT_PRAGMA(GCC pop_options)
#endif

COHORT_BEGIN_TARGET("avx2,fma,f16c")
namespace avx2 {
#include "cohort/backend/cpu/sets/avx2.inc"
}  // namespace avx2
COHORT_END_TARGET

COHORT_BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")
namespace avx512 {
#include "cohort/backend/cpu/sets/avx512.inc"
}  // namespace avx512
COHORT_END_TARGET

#undef COHORT_BEGIN_TARGET
#undef COHORT_END_TARGET
#undef COHORT_PRAGMA

#elif defined(__aarch64__)

namespace neon {
#include "cohort/backend/cpu/sets/neon.inc"
}  // namespace neon

#endif

#undef COHORT_KERNEL_INLINE
#undef COHORT_UNROLL

/// The kernels of a supported set, with the extensions that this processor has.
inline const KernelTable& kernels_for([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  if (set == InstructionSet::avx2) {
    return avx2::kKernels;
  }
  if (set == InstructionSet::avx512) {
    static const KernelTable kTable = avx512::kernels_with(
        __builtin_cpu_supports("avx512vnni") != 0, __builtin_cpu_supports("avx512bf16") != 0);
    return kTable;
  }
#elif defined(__aarch64__)
  if (set == InstructionSet::neon) {
    static const KernelTable kTable = neon::kernels_with(has_neon_dot_product());
    return kTable;
  }
#endif
  return portable::kKernels;
}

}  // namespace cohort::detail
