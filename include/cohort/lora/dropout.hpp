// Dropout on the inputs of an adapter's A, which is PEFT's `lora_dropout`.
#pragma once

#include <cstdint>

#include "cohort/core/error.hpp"

namespace cohort {

/// Each input is zeroed with probability `rate`, and the others are divided by 1 − rate. The mask
/// depends on the seed, the layer, and the tokens up to that position. So it is the same in any
/// batch, and rows share it where they share a prefix. Give each step another seed.
struct LoraDropout {
  double rate = 0;
  std::uint64_t seed = 0;

  void check() const {
    require(rate >= 0 && rate < 1, "LoRA: dropout is ", rate,
            "; it must be at least 0 and below 1");
  }
};

}  // namespace cohort
