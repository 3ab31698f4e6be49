// The norm, RoPE and the cache's write for queries, keys and values, in one launch.
#pragma once

#include "cohort/backend/cuda/norm.hpp"
#include "cohort/ops/prepare_heads.hpp"

namespace cohort::detail::gpu {

/// A warp for each head of each row of each kind.
struct PrepareHead {
  static constexpr int kMostKinds = 3;
  ops::Heads<float> kinds[kMostKinds];
  const Index* slots;
  int size;

  COHORT_HOST_DEVICE Index count(int kind) const {
    return kinds[kind].x.rows * (kinds[kind].x.columns / size);
  }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index head) const {
    int kind = 0;
    for (; head >= count(kind); ++kind) {
      head -= count(kind);
    }
    const ops::Heads<float>& heads = kinds[kind];
    const Index row = head * size / heads.x.columns;
    const Index first = head * size - row * heads.x.columns;
    const float* x = heads.x.row(row) + first;
    const bool normed = !heads.norm.empty();
    const float inverse = normed ? warp_inverse_rms(thread, x, size, heads.epsilon) : 1;
    const auto read = [&](int i) { return normed ? x[i] * inverse * heads.norm[i] : x[i]; };
    const auto write = [&](int i, float value) {
      heads.out.row(row)[first + i] = value;
      if (!heads.cache.empty()) {
        heads.cache.row(slots[row])[first + i] = value;
      }
      if (!heads.rounded_cache.empty()) {
        heads.rounded_cache.row(slots[row])[first + i] = bf16::nearest(value);
      }
    };
    const int half = heads.rotations.empty() ? 0 : static_cast<int>(heads.rotations.columns) / 2;
    for (int i = lane_of(thread); i < half; i += kLanes) {
      const float cosine = heads.rotations.row(row)[i];
      const float sine = heads.rotations.row(row)[half + i];
      const float one = read(i);
      const float other = read(half + i);
      write(i, multiply_add(one, cosine, -other * sine));
      write(half + i, multiply_add(other, cosine, one * sine));
    }
    for (int i = 2 * half + lane_of(thread); i < size; i += kLanes) {
      write(i, read(i));
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::PrepareHeads<float>& op) {
  for (Index first = 0; first < std::ssize(op.kinds); first += PrepareHead::kMostKinds) {
    PrepareHead kernel{{}, op.slots.data(), static_cast<int>(op.head_size)};
    Index warps = 0;
    for (int i = 0; i < least<Index>(std::ssize(op.kinds) - first, PrepareHead::kMostKinds); ++i) {
      kernel.kinds[i] = op.kinds[first + i];
      warps += kernel.count(i);
    }
    launch_warps(backend, kernel, warps);
  }
}

}  // namespace cohort::detail::gpu
