// The version, and the integer types, the unit and the macros that the other headers use.
#pragma once

#include <cstdint>

#define COHORT_VERSION_MAJOR 0
#define COHORT_VERSION_MINOR 1
#define COHORT_VERSION_PATCH 0

#if defined(__CUDACC__)
#define COHORT_HOST_DEVICE __host__ __device__
#else
#define COHORT_HOST_DEVICE
#endif

// Before a short loop that should become one vector. g++ would unroll it first, and lose its shape.
#if defined(__CUDACC__) || defined(__clang__)
#define COHORT_KEEP_LOOP
#else
#define COHORT_KEEP_LOOP _Pragma("GCC unroll 1")
#endif

// Marks the definitions that cohort::compiled holds. Without that target, they are in every
// program.
#if defined(COHORT_COMPILED)
#define COHORT_DEFINITION
#else
#define COHORT_DEFINITION inline
#endif

// g++ and clang each have their own way to say that AddressSanitizer is on.
#if defined(__SANITIZE_ADDRESS__)
#define COHORT_DETAIL_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define COHORT_DETAIL_ASAN
#endif
#endif

namespace cohort {

/// Sizes, offsets and positions. Signed, so that a difference is never a huge number.
using Index = std::int64_t;

/// An id in a model's vocabulary.
using Token = std::int32_t;

/// What "MB" means in every setting and message.
inline constexpr Index kMegabyte = 1'000'000;

/// For a value of 0 or more.
COHORT_HOST_DEVICE constexpr Index divide_up(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

COHORT_HOST_DEVICE constexpr Index round_up(Index value, Index multiple) {
  return divide_up(value, multiple) * multiple;
}

COHORT_HOST_DEVICE constexpr Index round_down(Index value, Index multiple) {
  return value / multiple * multiple;
}

}  // namespace cohort
