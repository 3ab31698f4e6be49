// The angles of rotary position embedding.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>
#include <numbers>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"

namespace cohort {

struct RopeConfig {
  enum class Scaling { none, linear, llama3, yarn, longrope };

  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;  ///< divides all frequencies if linear, and the slow ones in llama3 and yarn

  /// In llama3 and yarn (Peng et al., 2023), a pair is slow if it makes fewer turns than the first
  /// in the original context, and fast if it makes more than the second. The rest are blended.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  Index original_context = 8192;
  bool truncate = true;  ///< yarn's blend starts and ends at whole pairs

  /// In longrope (Ding et al., 2024) each pair has its own factor: the long one if the model's
  /// context is longer than the original. A sequence's own length must not choose, or its first
  /// tokens' log-probs would depend on its last.
  std::vector<double> short_factors{};
  std::vector<double> long_factors{};

  double turning = 1;       ///< only this share of the pairs turn, the fastest ones
  double amplitude = 1;     ///< multiplies the rotated queries and keys
  double query_growth = 0;  ///< and 1 + this · ln(1 + ⌊position / original_context⌋) the queries
};

namespace detail {

inline void check_rope(const RopeConfig& rope, Index size) {
  check_positive("model config: RoPE theta", rope.theta);
  check_positive("model config: RoPE factor", rope.factor);
  check_positive("model config: RoPE low frequency factor", rope.low_frequency_factor);
  check_positive("model config: RoPE high less low frequency factor",
                 rope.high_frequency_factor - rope.low_frequency_factor);
  check_at_least("model config: RoPE original context", rope.original_context, 1);
  check_range("model config: RoPE's turning share", rope.turning, 0, 1);
  check_positive("model config: RoPE amplitude", rope.amplitude);
  check_not_negative("model config: RoPE query growth", rope.query_growth);
  require(rope.scaling != RopeConfig::Scaling::yarn || rope.theta > 1,
          "model config: RoPE theta is ", rope.theta, "; YaRN needs more than 1");
  for (const auto* factors : {&rope.short_factors, &rope.long_factors}) {
    require(rope.scaling != RopeConfig::Scaling::longrope || size == 0 ||
                2 * std::ssize(*factors) == size,
            "model config: LongRoPE has ", factors->size(), " factors, but ", size / 2,
            " pairs are rotated");
    for (const double factor : *factors) {
      check_positive("model config: a LongRoPE factor", factor);
    }
  }
}

/// How much of a pair's frequency YaRN divides by the factor, from 0 to 1.
inline float yarn_share(const RopeConfig& rope, Index pair, Index size) {
  const auto pair_that_turns = [&](double turns) {
    const double radians = 2 * std::numbers::pi * turns;
    return static_cast<double>(size) *
           std::log(static_cast<double>(rope.original_context) / radians) /
           (2 * std::log(rope.theta));
  };
  const double fast = pair_that_turns(rope.high_frequency_factor);
  const double slow = pair_that_turns(rope.low_frequency_factor);
  const double first = std::max(rope.truncate ? std::floor(fast) : fast, 0.0);
  const double last =
      std::min(rope.truncate ? std::ceil(slow) : slow, static_cast<double>(size - 1));
  const auto span = static_cast<float>(first == last ? 1e-3 : last - first);
  return std::clamp((static_cast<float>(pair) - static_cast<float>(first)) / span, 0.0F, 1.0F);
}

/// Radians per position, for one pair of `size` values. Frequencies and angles are rounded to
/// float as transformers rounds them: models were trained with those angles, and far into a context
/// the exact ones differ visibly.
inline float rope_frequency(const RopeConfig& rope, Index pair, Index size, Index context) {
  const auto factor = static_cast<float>(rope.factor);
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(size);
  const auto period = static_cast<float>(std::pow(rope.theta, double{exponent}));
  const float frequency = 1 / period;
  switch (rope.scaling) {
    case RopeConfig::Scaling::none:
      break;
    case RopeConfig::Scaling::linear:
      return frequency / factor;
    case RopeConfig::Scaling::llama3: {
      const double turns =
          static_cast<double>(rope.original_context) * frequency / (2 * std::numbers::pi);
      const double kept = (turns - rope.low_frequency_factor) /
                          (rope.high_frequency_factor - rope.low_frequency_factor);
      return kept < 0   ? frequency / factor
             : kept < 1 ? static_cast<float>(frequency * (kept + (1 - kept) / rope.factor))
                        : frequency;
    }
    case RopeConfig::Scaling::yarn: {
      const float kept = 1 - yarn_share(rope, pair, size);
      return std::fma(1 / (factor * period), 1 - kept, frequency * kept);
    }
    case RopeConfig::Scaling::longrope: {
      const auto& own = context > rope.original_context ? rope.long_factors : rope.short_factors;
      return 1 / (static_cast<float>(own[pair]) * period);
    }
  }
  return frequency;
}

/// All that a table of cosines and sines depends on.
struct Rotation {
  std::vector<float> frequencies{};
  double amplitude = 1;
  double growth = 0;
  Index growth_step = 1;

  bool operator==(const Rotation&) const = default;
};

inline Rotation rotation_of(const RopeConfig& rope, Index size, Index context, bool of_queries) {
  Rotation rotation{std::vector<float>(size / 2), rope.amplitude};
  const Index turning = static_cast<Index>(rope.turning * static_cast<double>(size)) / 2;
  for (Index pair = 0; pair < turning; ++pair) {
    rotation.frequencies[pair] = rope_frequency(rope, pair, size, context);
  }
  if (of_queries && rope.query_growth > 0) {
    rotation.growth = rope.query_growth;
    rotation.growth_step = rope.original_context;
  }
  return rotation;
}

/// Each position's cosines, then its sines, worked out when it is first reached. For any thread.
template <class T>
class RotationTable {
 public:
  explicit RotationTable(Rotation rotation) : rotation_(std::move(rotation)) {}

  const Rotation& rotation() const { return rotation_; }

  /// [positions, 2 · frequencies]
  std::vector<T> at(const std::vector<Index>& positions) const {
    const Index width = 2 * std::ssize(rotation_.frequencies);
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
    const std::size_t half = rotation_.frequencies.size();
    const std::size_t position = table_.size() / (2 * half);
    const Index steps = static_cast<Index>(position) / rotation_.growth_step;
    const auto amplitude =
        static_cast<T>(rotation_.amplitude * std::fma(rotation_.growth, std::log1p(steps), 1.0));
    table_.resize(table_.size() + 2 * half);
    for (std::size_t i = 0; i < half; ++i) {
      const T angle = static_cast<float>(position) * rotation_.frequencies[i];
      table_[position * 2 * half + i] = amplitude * std::cos(angle);
      table_[position * 2 * half + half + i] = amplitude * std::sin(angle);
    }
  }

  Rotation rotation_;
  mutable std::vector<T> table_;
  std::unique_ptr<std::mutex> mutex_ = std::make_unique<std::mutex>();
};

}  // namespace detail
}  // namespace cohort
