// The angles of rotary position embedding.
#pragma once

#include <cmath>
#include <memory>
#include <mutex>
#include <numbers>
#include <utility>
#include <vector>

#include "cohort/core/config.hpp"

namespace cohort {

struct RopeConfig {
  enum class Scaling { none, linear, llama3 };

  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  double low_frequency_factor = 1;   ///< llama3 only
  double high_frequency_factor = 4;  ///< llama3 only
  Index original_context = 8192;     ///< llama3 only
};

namespace detail {

/// Radians per position, for each pair of `size` values. Frequencies and angles are rounded to
/// float as transformers rounds them: models were trained with those angles, and far into a context
/// the exact ones differ visibly.
inline std::vector<float> rope_frequencies(const RopeConfig& rope, Index size) {
  const auto factor = static_cast<float>(rope.factor);
  std::vector<float> frequencies;
  for (Index i = 0; i < size; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(size);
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
  explicit RotationTable(std::vector<float> frequencies) : frequencies_(std::move(frequencies)) {}

  const std::vector<float>& frequencies() const { return frequencies_; }

  /// [positions, 2 · frequencies]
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

}  // namespace detail
}  // namespace cohort
