// Counter-based random numbers: a value depends on its key and index, never on earlier draws.
#pragma once

#include <cstdint>
#include <utility>

#include "cohort/core/config.hpp"

namespace cohort {

/// An endless sequence of random words that is read by index. The words are those of SplitMix64
/// (Steele, Lea and Flood, 2014), started from a hash of the seed.
class RandomStream {
 public:
  COHORT_HOST_DEVICE constexpr explicit RandomStream(std::uint64_t seed = 0) : key_(mix(seed)) {}

  /// An independent stream for each label.
  COHORT_HOST_DEVICE constexpr RandomStream fork(std::uint64_t label) const {
    return RandomStream(~bits(label));
  }

  COHORT_HOST_DEVICE constexpr std::uint64_t bits(std::uint64_t index) const {
    return mix(key_ + (index + 1) * 0x9E3779B97F4A7C15ULL);
  }

  /// Uniform in [0, 1).
  COHORT_HOST_DEVICE constexpr double uniform(std::uint64_t index) const {
    return static_cast<double>(bits(index) >> 11) * 0x1p-53;
  }

  /// Uniform in [0, bound), for a positive bound far below 2^64.
  COHORT_HOST_DEVICE constexpr Index below(Index bound, std::uint64_t index) const {
    return static_cast<Index>(bits(index) % static_cast<std::uint64_t>(bound));
  }

 private:
  COHORT_HOST_DEVICE static constexpr std::uint64_t mix(std::uint64_t word) {
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ULL;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBULL;
    return word ^ (word >> 31);
  }

  std::uint64_t key_;
};

/// Puts a random-access range in the order that `stream` stands for, on every platform.
template <class Range>
void shuffle(Range& range, RandomStream stream) {
  for (auto i = static_cast<Index>(range.size()) - 1; i > 0; --i) {
    using std::swap;
    swap(range[i], range[stream.below(i + 1, i)]);
  }
}

}  // namespace cohort
