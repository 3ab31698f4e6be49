// The 16-bit storage types of weights, and the arithmetic step of every reduction.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cohort/core/config.hpp"

namespace cohort {
namespace detail {

// std::bit_cast is not callable from device code.
template <class To, class From>
COHORT_HOST_DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(To));
  return to;
}

#if defined(__FMA__) || defined(__FP_FAST_FMAF) || defined(__aarch64__) || defined(__CUDA_ARCH__)
inline constexpr bool kCompilerFuses = true;
#else
inline constexpr bool kCompilerFuses = false;
#endif

/// a·b + c. Fused wherever the compiler could fuse it, so that it has no choice to make and two
/// copies of one loop cannot round differently.
template <class T>
COHORT_HOST_DEVICE T multiply_add(T a, T b, T c) {
  if constexpr (kCompilerFuses) {
    return std::fma(a, b, c);
  } else {
    return a * b + c;
  }
}

}  // namespace detail

/// How a tensor's elements are stored. `other` is any type that the library does not compute in.
enum class DType { bf16, f16, f32, f64, other };

/// bfloat16: the upper half of a float. Widening is exact.
struct bf16 {
  std::uint16_t bits;

  /// The nearest bf16, ties to even. A NaN stays a NaN.
  COHORT_HOST_DEVICE static bf16 nearest(float value) {
    const auto word = detail::bit_cast<std::uint32_t>(value);
    if ((word & 0x7FFFFFFFU) > 0x7F800000U) {
      return {static_cast<std::uint16_t>((word >> 16) | 0x40U)};
    }
    return {static_cast<std::uint16_t>((word + 0x7FFFU + ((word >> 16) & 1U)) >> 16)};
  }

  COHORT_HOST_DEVICE operator float() const {
    return detail::bit_cast<float>(static_cast<std::uint32_t>(bits) << 16);
  }
};

/// IEEE binary16. Widening is exact.
struct f16 {
  std::uint16_t bits;

  /// The nearest f16, ties to even. Magnitudes from 65520 up become infinite.
  COHORT_HOST_DEVICE static f16 nearest(float value) {
    const auto word = detail::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude = word & 0x7FFFFFFFU;
    std::uint32_t half = 0;
    if (magnitude > 0x7F800000U) {
      half = 0x7E00U;
    } else if (magnitude >= 0x477FF000U) {
      half = 0x7C00U;
    } else if (magnitude < 0x38800000U) {  // subnormal: a whole number of 2^-24
      half = static_cast<std::uint32_t>(std::rint(detail::bit_cast<float>(magnitude) * 0x1p24F));
    } else {
      half = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    }
    return {static_cast<std::uint16_t>(((word >> 16) & 0x8000U) | half)};
  }

  COHORT_HOST_DEVICE operator float() const {
#if defined(__CUDA_ARCH__)
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
#else
    const std::uint32_t magnitude = bits & 0x7FFFU;
    std::uint32_t word = 0;
    if (magnitude >= 0x7C00U) {
      word = (magnitude << 13) | 0x7F800000U;
    } else if (magnitude < 0x400U) {
      word = detail::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    } else {
      word = (magnitude << 13) + 0x38000000U;
    }
    return detail::bit_cast<float>(word | ((bits & 0x8000U) << 16));
#endif
  }
};

namespace detail {

/// The nearest bf16, f16 or float.
template <class W>
W nearest(float value) {
  if constexpr (std::is_same_v<W, float>) {
    return value;
  } else {
    return W::nearest(value);
  }
}

}  // namespace detail
}  // namespace cohort
