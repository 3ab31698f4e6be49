// A backend that measures memory.
#pragma once

#include <algorithm>
#include <memory>

#include "cohort/backend/cpu.hpp"

namespace cohort::test {

/// The Cpu backend, counting the memory that is asked of it.
struct Counting : Cpu {
  struct Use {
    Index now = 0;
    Index peak = 0;
  };
  std::shared_ptr<Use> use = std::make_shared<Use>();

  Allocation allocate(std::size_t bytes) {
    const auto block = std::make_shared<Allocation>(Cpu::allocate(bytes));
    const auto size = static_cast<Index>(bytes);
    use->peak = std::max(use->peak, use->now += size);
    return {block->data(), [block, size, use = use](void*) { use->now -= size; }};
  }
};

}  // namespace cohort::test

template <>
inline constexpr bool cohort::batch_invariant<cohort::test::Counting> = true;
