// Copies to and from pages, with a warp along each row.
#pragma once

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/pages.hpp"

namespace cohort::detail::gpu {

inline constexpr int kCopiedStretch = 1024;

/// Copies the stretch of a row that starts at `first`.
template <class Thread>
COHORT_DEVICE void copy_stretch(Thread thread, float* to, const float* from, Index first,
                                Index width) {
  in_batches<8>(
      static_cast<int>(first) + lane_of(thread),
      static_cast<int>(least(first + kCopiedStretch, width)), kLanes,
      [&](int i) { return from[i]; }, [&](int i, float value) { to[i] = value; });
}

/// All that a layer keeps, in one launch.
struct WriteStretch {
  static constexpr int kMostWrites = 16;
  ops::PageWrite<float> writes[kMostWrites];

  COHORT_HOST_DEVICE Index count(int i) const {
    return writes[i].from.rows * divide_up(writes[i].from.columns, kCopiedStretch);
  }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index stretch) const {
    int i = 0;
    for (; stretch >= count(i); ++i) {
      stretch -= count(i);
    }
    const MatrixView<const float> from = writes[i].from;
    const Index row = stretch % from.rows;
    if (float* const to = writes[i].to.of(row)) {
      copy_stretch(thread, to, from.row(row), stretch / from.rows * kCopiedStretch, from.columns);
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::WritePages<float>& op) {
  for (Index first = 0; first < std::ssize(op.writes); first += WriteStretch::kMostWrites) {
    WriteStretch kernel{};
    Index warps = 0;
    for (int i = 0; i < least<Index>(std::ssize(op.writes) - first, WriteStretch::kMostWrites);
         ++i) {
      kernel.writes[i] = op.writes[first + i];
      warps += kernel.count(i);
    }
    launch_warps(backend, kernel, warps);
  }
}

struct ReadStretch {
  ops::ReadPages<float> op;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index stretch) const {
    const Index row = stretch % op.to.rows;
    if (const float* const from = op.from.of(row)) {
      copy_stretch(thread, op.to.row(row), from, stretch / op.to.rows * kCopiedStretch,
                   op.to.columns);
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::ReadPages<float>& op) {
  launch_warps(backend, ReadStretch{op}, op.to.rows * divide_up(op.to.columns, kCopiedStretch));
}

}  // namespace cohort::detail::gpu
