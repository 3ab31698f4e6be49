// The tuned copies of saved activations, which are too many for any cache.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "cohort/backend/cpu/rows.hpp"
#include "cohort/ops/pages.hpp"

namespace cohort::detail {

/// Writes whole cache lines past the cache, so that memory need not send them first.
inline void stream_row(const float* from, Index n, float* to) {
#if defined(__x86_64__)
  const auto lead = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(to) % 64 / sizeof(float));
  const Share lines(std::min(lead, n),
                    std::min(lead, n) + round_down(std::max<Index>(n - lead, 0), 16));
  std::copy_n(from, lines.first, to);
  for (Index i = lines.first; i < lines.end; i += 4) {
    _mm_stream_ps(to + i, _mm_loadu_ps(from + i));
  }
  std::copy(from + lines.end, from + n, to + lines.end);
#else
  std::copy_n(from, n, to);
#endif
}

inline void run_tuned(Tuned tuned, const ops::WritePages<float>& op) {
  Index rows = 0;
  Index width = 1;
  for (const ops::PageWrite<float>& write : op.writes) {
    rows = std::max(rows, write.from.rows);
    width += write.from.columns;
  }
  tuned.workers.share(rows, kGrain / width + 1, [&](Share share) {
    for (const auto& [to, from] : op.writes) {
      for (Index row = share.first; row < std::min(share.end, from.rows); ++row) {
        if (float* const place = to.of(row)) {
          stream_row(from.row(row), from.columns, place);
        }
      }
    }
#if defined(__x86_64__)
    _mm_sfence();
#endif
  });
}

inline void run_tuned(Tuned tuned, const ops::ReadPages<float>& op) {
  const Index columns = op.to.columns;
  for_each_row(tuned, op.size(), columns, [&](Index row) {
    const float* const place = op.from.of(row);
    if (place == nullptr) {
      return;
    }
    const float* next = op.from.of(std::min(row + 1, op.size() - 1));
    next = next == nullptr ? place : next;
    float* const to = op.to.row(row);
    Index i = 0;
    for (; i + kLanes <= columns; i += kLanes) {
      __builtin_prefetch(next + i, 0, 2);
      std::memcpy(to + i, place + i, kLanes * sizeof(float));
    }
    std::copy(place + i, place + columns, to + i);
  });
}

}  // namespace cohort::detail
