// The exponential of the generic ops' long loops.
#pragma once

#include <cmath>
#include <cstdint>

#include "cohort/core/number.hpp"

namespace cohort::detail {

template <class T>
COHORT_HOST_DEVICE T exponential(T x) {
  return std::exp(x);
}

/// A loop that calls `std::exp` takes one value at a time. This has no call and no branch, so
/// compilers vectorise it. It is within 2 ulp, 0 below −87 and ∞ above 88, and keeps a NaN.
[[gnu::always_inline]] COHORT_HOST_DEVICE inline float exponential(float x) {
#if defined(__CUDA_ARCH__)
  return std::exp(x);
#else
  // eˣ = 2ⁿ · eʳ, where n is the integer nearest to x / log 2. The sum leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  const std::uint32_t n = bit_cast<std::uint32_t>(multiply_add(x, 1.44269504F, kRounder)) -
                          bit_cast<std::uint32_t>(kRounder);
  const auto whole = static_cast<float>(static_cast<std::int32_t>(n));
  const float r = multiply_add(whole, -1.42860682e-6F, multiply_add(whole, -0.693145752F, x));
  float series = multiply_add(1.0F / 5040, r, 1.0F / 720);
  series = multiply_add(multiply_add(series, r, 1.0F / 120), r, 1.0F / 24);
  series = multiply_add(multiply_add(series, r, 1.0F / 6), r, 0.5F);
  series = multiply_add(multiply_add(series, r, 1.0F), r, 1.0F);
  const auto value = bit_cast<std::uint32_t>(series * bit_cast<float>((n + 127) << 23));
  const std::uint32_t below = -static_cast<std::uint32_t>(x < -87);
  const std::uint32_t above = -static_cast<std::uint32_t>(x > 88);
  return bit_cast<float>((value & ~(below | above)) | (above & 0x7F800000));
#endif
}

}  // namespace cohort::detail
