// The angles of rotary position embedding.
#pragma once

#include <cmath>
#include <memory>
#include <mutex>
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

/// Each position's cosines, then its sines, worked out when it is first reached. For any thread.
template <class T>
class RotationTable {
 public:
  explicit RotationTable(const ModelConfig& config) : frequencies_(rope_frequencies(config)) {}

  /// [positions, head_size]
  std::vector<T> at(const std::vector<Index>& positions) const {
    const Index width = 2 * std::ssize(frequencies_);
    std::vector<T> rotations;
    rotations.reserve(positions.size() * width);
    const std::lock_guard lock(*mutex_);
    for (const Index position : positions) {
      while (std::ssize(table_) <= position * width) {
        add_position();
      }
      const auto first = table_.begin() + position * width;
      rotations.insert(rotations.end(), first, first + width);
    }
    return rotations;
  }

 private:
  void add_position() const {
    const std::size_t half = frequencies_.size();
    const std::size_t position = table_.size() / (2 * half);
    table_.resize(table_.size() + 2 * half);
    for (std::size_t i = 0; i < half; ++i) {
      const T angle = static_cast<float>(position) * frequencies_[i];
      table_[position * 2 * half + i] = std::cos(angle);
      table_[position * 2 * half + half + i] = std::sin(angle);
    }
  }

  std::vector<float> frequencies_;
  mutable std::vector<T> table_;
  std::unique_ptr<std::mutex> mutex_ = std::make_unique<std::mutex>();
};

}  // namespace cohort::detail
