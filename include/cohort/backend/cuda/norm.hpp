// RMS norm, forward and backward, and dot products, with a warp for each row.
#pragma once

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/gate.hpp"
#include "cohort/ops/rms_norm.hpp"

namespace cohort::detail::gpu {

template <class Thread, class Load, class Use>
COHORT_DEVICE void along_row(Thread thread, Index width, const Load& load, const Use& use) {
  in_batches<16>(lane_of(thread), static_cast<int>(width), kLanes, load, use);
}

template <class Thread>
COHORT_DEVICE float warp_inverse_rms(Thread thread, const float* x, Index width, float epsilon) {
  float squares = 0;
  along_row(
      thread, width, [&](int i) { return x[i]; },
      [&](int, float value) { squares = multiply_add(value, value, squares); });
  return 1 / std::sqrt(lane_sum(thread, squares) / static_cast<float>(width) + epsilon);
}

struct NormRow {
  ops::RmsNorm<float> op;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index row) const {
    const float* x = op.x.row(row);
    const float r = warp_inverse_rms(thread, x, op.x.columns, op.epsilon);
    along_row(
        thread, op.x.columns, [&](int i) { return x[i] * r * op.weight[i]; },
        [&](int i, float value) { op.out.row(row)[i] = value; });
  }
};

template <class B>
void run_kernels(B& backend, const ops::RmsNorm<float>& op) {
  launch_warps(backend, NormRow{op}, op.x.rows);
}

struct NormBackwardRow {
  ops::RmsNormBackward<float> op;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index row) const {
    const Index width = op.x.columns;
    const float* x = op.x.row(row);
    float* gradient = op.gradient.row(row);
    const float r = warp_inverse_rms(thread, x, width, op.epsilon);
    float dot = 0;
    along_row(
        thread, width, [&](int i) { return gradient[i] * op.weight[i] * x[i]; },
        [&](int, float term) { dot += term; });
    const float pull = -r * r * lane_sum(thread, dot) / static_cast<float>(width);
    along_row(
        thread, width,
        [&](int i) { return r * multiply_add(x[i], pull, gradient[i] * op.weight[i]); },
        [&](int i, float value) { gradient[i] = value; });
  }
};

template <class B>
void run_kernels(B& backend, const ops::RmsNormBackward<float>& op) {
  launch_warps(backend, NormBackwardRow{op}, op.x.rows);
}

struct DotRow {
  ops::DotRows<float> op;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index row) const {
    const float* const other = op.other(row);
    float dot = 0;
    for (Index i = lane_of(thread); i < op.a.columns; i += kLanes) {
      dot = multiply_add(op.a.row(row)[i], other[i], dot);
    }
    dot = lane_sum(thread, dot);
    if (lane_of(thread) == 0) {
      op.out[row] = op.accumulate ? op.out[row] + dot : dot;
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::DotRows<float>& op) {
  launch_warps(backend, DotRow{op}, op.size());
}

}  // namespace cohort::detail::gpu
