// How a step's prefill tokens are shared among the prompts that wait for them.
#pragma once

#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

#include "cohort/sample/generation.hpp"

namespace cohort::detail {

/// Without `mixed_prefill_tokens`, prompts take what they need in the order of the batch. With it,
/// half of a step's tokens go to the oldest prompt, so that none starves, and the rest to those
/// that are nearest their end.
class PrefillShares {
 public:
  template <class T>
  PrefillShares(const SamplerOptions& options, const std::vector<Generation<T>>& running)
      : spare_(options.prefill_tokens), shares_(running.size()) {
    const Index mixed = options.mixed_prefill_tokens;
    if (mixed == 0) {
      return;
    }
    const auto left = [&](std::size_t i) {
      return running[i].uncomputed() + running[i].unscored();
    };
    const auto arrival = [&](std::size_t i) { return running[i].arrival(); };
    std::vector<std::size_t> prompts(running.size());
    std::iota(prompts.begin(), prompts.end(), 0);
    const Index decoding = std::ranges::count_if(prompts, [&](auto i) { return left(i) <= mixed; });
    std::erase_if(prompts, [&](auto i) { return left(i) <= 1 && running[i].unscored() == 0; });
    if (decoding > 0) {
      spare_ = std::min(spare_, std::max(mixed, decoding));
    }
    const auto give = [&](std::size_t i, Index most) {
      const Index given = std::min(most, left(i) - shares_[i]);
      shares_[i] += given;
      spare_ -= given;
    };
    if (!prompts.empty()) {
      give(std::ranges::min(prompts, {}, arrival), spare_ / 2);
    }
    std::ranges::sort(prompts, {}, [&](auto i) { return std::pair(left(i), arrival(i)); });
    for (const std::size_t i : prompts) {
      give(i, spare_);
    }
  }

  /// Begins a sequence's turn. It also has what those before it have not taken.
  void turn_to(std::size_t sequence) { spare_ += shares_[sequence]; }

  Index available() const { return spare_; }
  void take(Index tokens) { spare_ -= tokens; }

 private:
  Index spare_;
  std::vector<Index> shares_;
};

}  // namespace cohort::detail
