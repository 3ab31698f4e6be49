#include "kernels/tensor_cores.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace cohort::test {
namespace {

constexpr int kKeptBits = 25;
constexpr std::int16_t kLeastExponent = -133;
constexpr std::int16_t kOfZero = -1000;  // so that a product with zero never has the largest
constexpr std::int16_t kOfNotFinite = 10000;

std::int16_t exponent_of(float value) {
  const auto field = static_cast<std::int16_t>(std::bit_cast<std::uint32_t>(value) >> 23 & 0xFF);
  const auto own = static_cast<std::int16_t>(std::max<std::int16_t>(field, 1) - 127);
  return value == 0 ? kOfZero : field == 0xFF ? kOfNotFinite : own;
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

float toward_zero(double value) {
  const auto nearest = static_cast<float>(value);
  const bool overshoots = std::abs(nearest) > std::abs(value) && std::abs(value) < 0x1p128;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(nearest) - (overshoots ? 1 : 0)) + 0.0F;
}

float not_finite(const std::array<float, 16>& left, const Square& right, int column, double sum) {
  for (int k = 0; k < 16; ++k) {
    sum += double{left[k]} * right[k][column];
  }
  return std::isnan(sum) ? std::bit_cast<float>(0x7FFFFFFFU) : static_cast<float>(sum);
}

}  // namespace

void multiply_as_hopper(const Square& left, const Square& right, Square& sums) {
  std::int16_t exponents[16][16];
  std::int16_t highest = kOfZero;
  for (int k = 0; k < 16; ++k) {
    for (int j = 0; j < 16; ++j) {
      exponents[k][j] = exponent_of(right[k][j]);
      highest = std::max(highest, exponents[k][j]);
    }
  }
  for (int i = 0; i < 16; ++i) {
    // Small models leave most of a tile empty, and zeros change nothing but the sign of a zero.
    int nonzero = 0;
    for (int k = 0; k < 16; ++k) {
      nonzero |= (left[i][k] != 0 ? 1 : 0) | (sums[i][k] != sums[i][k] ? 1 : 0);
    }
    if (nonzero == 0 && highest != kOfNotFinite) {
      for (float& sum : sums[i]) {
        sum += 0.0F;
      }
      continue;
    }

    std::int16_t largest[16];
    for (int j = 0; j < 16; ++j) {
      largest[j] = std::max(exponent_of(sums[i][j]), kLeastExponent);
    }
    for (int k = 0; k < 16; ++k) {
      const std::int16_t own = exponent_of(left[i][k]);
      for (int j = 0; j < 16; ++j) {
        largest[j] = std::max(largest[j], static_cast<std::int16_t>(own + exponents[k][j]));
      }
    }
    double scales[16];
    double totals[16];
    for (int j = 0; j < 16; ++j) {
      scales[j] = largest[j] > kOfNotFinite / 2 ? 0 : power_of_two(kKeptBits - largest[j]);
      totals[j] = scales[j] == 0 ? 0 : static_cast<std::int32_t>(sums[i][j] * scales[j]);
    }
    const bool all_finite = std::ranges::count(scales, 0) == 0;
    for (int k = 0; k < 16; ++k) {
      const double factor = left[i][k];
      if (factor != 0 && all_finite) {
        for (int j = 0; j < 16; ++j) {
          totals[j] += static_cast<std::int32_t>(factor * right[k][j] * scales[j]);
        }
      } else if (factor != 0) {
        for (int j = 0; j < 16; ++j) {
          totals[j] += std::trunc(factor * right[k][j] * scales[j]);
        }
      }
    }
    for (int j = 0; j < 16; ++j) {
      sums[i][j] = scales[j] == 0 ? not_finite(left[i], right, j, sums[i][j])
                                  : toward_zero(totals[j] * power_of_two(largest[j] - kKeptBits));
    }
  }
}

}  // namespace cohort::test
