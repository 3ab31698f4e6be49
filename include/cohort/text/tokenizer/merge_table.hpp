// A tokenizer's merges, by the pair of tokens that they join.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/text/tokenizer/alphabet.hpp"

namespace cohort::detail {

/// Encoding mostly waits for these look-ups. In one flat table each touches one cache line, where
/// std::unordered_map touches three.
class MergeTable {
 public:
  struct Merge {
    Token left = kNoToken;
    Token right = kNoToken;
    Token merged = kNoToken;
    std::int32_t rank = 0;
  };

  /// At most `capacity` merges may be added.
  explicit MergeTable(std::size_t capacity = 0) : slots_(std::bit_ceil(2 * capacity + 1)) {}

  /// Merges are added in the order in which they apply.
  void add(Token left, Token right, Token merged) {
    slots_[place(left, right)] = {left, right, merged, count_++};
  }

  const Merge* find(Token left, Token right) const {
    const Merge& slot = slots_[place(left, right)];
    return slot.merged == kNoToken ? nullptr : &slot;
  }

 private:
  /// The pair's slot, or the free one that it would take.
  std::size_t place(Token left, Token right) const {
    const std::uint64_t key =
        (static_cast<std::uint64_t>(left) << 32) | static_cast<std::uint32_t>(right);
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = ((key * 0x9E3779B97F4A7C15) >> 32) & mask;  // Fibonacci hashing
    while (slots_[at].merged != kNoToken &&
           (slots_[at].left != left || slots_[at].right != right)) {
      at = (at + 1) & mask;
    }
    return at;
  }

  std::vector<Merge> slots_;
  std::int32_t count_ = 0;
};

}  // namespace cohort::detail
