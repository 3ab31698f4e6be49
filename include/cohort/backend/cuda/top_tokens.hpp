// Each row's likeliest tokens, with a block for each row.
#pragma once

#include <cstdint>

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/sample.hpp"
#include "cohort/ops/targets.hpp"

namespace cohort::detail::gpu {

/// Each thread holds the best of its own tokens. Once that is listed, the block finds its next.
struct TopKernel {
  struct Shared {
    std::uint64_t best[kWarps];
  };

  ops::TopTokens<float> op;

  Index blocks() const { return op.size(); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const View<Token> top = op.lists[thread.block()];
    if (top.empty()) {
      return;
    }
    std::uint64_t own = best_below(~std::uint64_t{0}, thread.block(), thread.id(), kBlockThreads);
    for (Token& token : top) {
      const std::uint64_t best = block_max(thread, shared, own);
      const auto id = static_cast<Token>(~best);
      const int owner = id % kBlockThreads;
      const std::uint64_t next =
          block_max(thread, shared,
                    best_below(best, thread.block(), owner + thread.id() * kBlockThreads,
                               kBlockThreads * kBlockThreads));
      if (thread.id() == owner) {
        token = id;
        own = next;
      }
    }
  }

 private:
  // A rank sorts by logit, and then puts the lower id first. No token has the rank 0.
  COHORT_DEVICE std::uint64_t best_below(std::uint64_t limit, Index row, int first,
                                         int step) const {
    std::uint64_t best = 0;
    for (int token = first; token < op.logits.columns; token += step) {
      const std::uint64_t key = ops::Sample<float>::key_of(op.logits.row(row)[token]);
      const std::uint64_t rank =
          (key < 0xFFFFFFFEU ? key : 0xFFFFFFFEU) << 32 | ~static_cast<std::uint32_t>(token);
      best = rank < limit && rank > best ? rank : best;
    }
    return best;
  }

  template <class Thread>
  COHORT_DEVICE static std::uint64_t block_max(Thread thread, Shared& shared, std::uint64_t value) {
    for (int mask = kLanes / 2; mask > 0; mask /= 2) {
      const std::uint64_t other = thread.exchange(value, mask);
      value = other > value ? other : value;
    }
    thread.sync();
    if (lane_of(thread) == 0) {
      shared.best[warp_of(thread)] = value;
    }
    thread.sync();
    for (const std::uint64_t other : shared.best) {
      value = other > value ? other : value;
    }
    return value;
  }
};

template <class B>
void run_kernels(B& backend, const ops::TopTokens<float>& op) {
  queue_of(backend).launch(TopKernel{op});
}

}  // namespace cohort::detail::gpu
