// The angles of rotary position embedding.
#pragma once

#include <cmath>
#include <numbers>
#include <vector>

#include "cohort/model/config.hpp"

namespace cohort::detail {

/// Radians per position, for each pair of a head. Frequencies and angles are rounded to float as
/// transformers rounds them: models were trained with those angles, and far into a context the
/// exact ones differ visibly.
inline std::vector<float> rope_frequencies(const ModelConfig& config) {
  const RopeConfig& rope = config.rope;
  const auto factor = static_cast<float>(rope.factor);
  std::vector<float> frequencies;
  for (Index i = 0; i < config.head_size; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(config.head_size);
    float frequency = 1 / static_cast<float>(std::pow(rope.theta, double{exponent}));
    if (rope.scaling == RopeConfig::Scaling::linear) {
      frequency /= factor;
    } else if (rope.scaling == RopeConfig::Scaling::llama3) {
      // Slow pairs are stretched, fast ones are kept, and those between are blended.
      const double turns =
          static_cast<double>(rope.original_context) * frequency / (2 * std::numbers::pi);
      const double kept = (turns - rope.low_frequency_factor) /
                          (rope.high_frequency_factor - rope.low_frequency_factor);
      if (kept < 0) {
        frequency /= factor;
      } else if (kept < 1) {
        frequency = static_cast<float>(frequency * (kept + (1 - kept) / rope.factor));
      }
    }
    frequencies.push_back(frequency);
  }
  return frequencies;
}

/// [positions, head_size]: each position's cosines, then its sines.
template <class T>
std::vector<T> rope_rotations(const std::vector<float>& frequencies,
                              const std::vector<Index>& positions) {
  const std::size_t half = frequencies.size();
  std::vector<T> rotations(positions.size() * 2 * half);
  for (std::size_t row = 0; row < positions.size(); ++row) {
    for (std::size_t i = 0; i < half; ++i) {
      const T angle = static_cast<float>(positions[row]) * frequencies[i];
      rotations[row * 2 * half + i] = std::cos(angle);
      rotations[row * 2 * half + half + i] = std::sin(angle);
    }
  }
  return rotations;
}

}  // namespace cohort::detail
