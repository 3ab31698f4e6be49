// The backend of algorithms whose type is erased, which cannot be compiled for every backend.
#pragma once

#include <cstddef>
#include <cstring>

#include "cohort/core/backend.hpp"

namespace cohort::detail {

/// Runs an estimator or a loss where experiences are: in the host's memory.
struct InPlace {
  using space = Host;

  static Allocation allocate(std::size_t bytes) { return Allocation::host(bytes); }

  static void copy(void* to, const void* from, std::size_t bytes, Direction) {
    std::memcpy(to, from, bytes);
  }

  static void for_each(Index n, auto f) {
    for (Index i = 0; i < n; ++i) {
      f(i);
    }
  }
};

}  // namespace cohort::detail
