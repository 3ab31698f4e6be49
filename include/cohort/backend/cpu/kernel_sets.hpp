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

namespace cohort::detail {
namespace portable {

using Register = float __attribute__((vector_size(16)));
inline constexpr int kTileRows = 2;
inline constexpr int kTileVectors = 2;

inline Register fused_register(Register a, Register b, Register c) {
  return a * b + c;
}

template <class W>
Register widen_register(const W* from) {
  const auto at = [from](int i) { return static_cast<float>(from[i]); };
  return Register{at(0), at(1), at(2), at(3)};
}

#include "cohort/backend/cpu/kernels/all.inc"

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

using Register = float __attribute__((vector_size(32)));
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 6;

inline __attribute__((always_inline)) Register fused_register(Register a, Register b, Register c) {
  // The product tile needs all 16 registers. Given the intrinsic, g++ reorders its steps, spills
  // sums to make room, and runs at half the speed.
  asm volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+x"(c) : "x"(a), "x"(b));
  return c;
}

inline __attribute__((always_inline)) Register widen_register(const f16* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

inline __attribute__((always_inline)) Register widen_register(const std::int8_t* from) {
  return _mm256_cvtepi32_ps(
      _mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}

#include "cohort/backend/cpu/kernels/all.inc"

}  // namespace avx2
COHORT_END_TARGET

COHORT_BEGIN_TARGET("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")
namespace avx512 {

using Register = float __attribute__((vector_size(64)));
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 24;

inline __attribute__((always_inline)) Register fused_register(Register a, Register b, Register c) {
  return _mm512_fmadd_ps(a, b, c);
}

// The unmasked form draws a false warning from g++ 12.
inline __attribute__((always_inline)) Register widen_register(const f16* from) {
  return _mm512_maskz_cvtph_ps(0xFFFF, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}

inline __attribute__((always_inline)) Register widen_register(const std::int8_t* from) {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  return _mm512_maskz_cvtepi32_ps(0xFFFF, _mm512_maskz_cvtepi8_epi32(0xFFFF, bytes));
}

#include "cohort/backend/cpu/kernels/all.inc"
#include "cohort/backend/cpu/kernels/avx512_bf16.inc"

}  // namespace avx512
COHORT_END_TARGET

#undef COHORT_BEGIN_TARGET
#undef COHORT_END_TARGET
#undef COHORT_PRAGMA

#elif defined(__aarch64__)

namespace neon {

using Register = float __attribute__((vector_size(16)));
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 6;

inline Register fused_register(Register a, Register b, Register c) {
  return vfmaq_f32(c, a, b);
}

inline Register widen_register(const f16* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&from->bits)));
}

inline Register widen_register(const std::int8_t* from) {
  std::int32_t four = 0;
  __builtin_memcpy(&four, from, sizeof(four));
  return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(four))))));
}

#include "cohort/backend/cpu/kernels/all.inc"

}  // namespace neon

#endif

/// The kernels of a supported set.
inline const KernelTable& kernels_for([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  if (set == InstructionSet::avx2) {
    return avx2::kKernels;
  }
  if (set == InstructionSet::avx512) {
    return __builtin_cpu_supports("avx512bf16") ? avx512::kKernelsWithPairs : avx512::kKernels;
  }
#elif defined(__aarch64__)
  if (set == InstructionSet::neon) {
    return neon::kKernels;
  }
#endif
  return portable::kKernels;
}

}  // namespace cohort::detail
