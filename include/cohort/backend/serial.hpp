// The smallest backend: ordinary memory, one thread, and every op in its generic form.
#pragma once

#include <cstddef>
#include <cstring>

#include "cohort/core/backend.hpp"

namespace cohort {

struct Serial {
  using space = Host;

  static const char* description() { return "serial"; }

  Allocation allocate(std::size_t bytes) { return Allocation::host(bytes); }

  void copy(void* to, const void* from, std::size_t bytes, Direction) {
    std::memcpy(to, from, bytes);
  }

  template <class F>
  void for_each(Index n, F f) {
    for (Index i = 0; i < n; ++i) {
      f(i);
    }
  }
};

template <>
inline constexpr bool batch_invariant<Serial> = true;

}  // namespace cohort
