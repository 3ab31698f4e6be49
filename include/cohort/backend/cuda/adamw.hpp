// The kernels of an optimiser step.
#pragma once

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/adamw.hpp"

namespace cohort::detail::gpu {

struct SquaresOfSegment {
  ops::SumSquares<float> op;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index segment) const {
    constexpr Index kBlock = ops::SumSquares<float>::kBlock;
    const Index end = least((segment + 1) * kBlock, op.values.size());
    double sum = 0;
    for (Index i = segment * kBlock + lane_of(thread); i < end; i += kLanes) {
      sum = multiply_add<double>(op.values[i], op.values[i], sum);
    }
    sum = lane_sum(thread, sum);
    if (lane_of(thread) == 0) {
      op.sums[segment] = sum;
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::SumSquares<float>& op) {
  launch_warps(backend, SquaresOfSegment{op}, op.sums.size());
}

/// The generic update, on a few values that a thread first loads into registers. The four arrays
/// might overlap, for all the compiler knows, so in place each load would wait for the last store.
struct AdamWKernel {
  struct Shared {};
  static constexpr int kEach = 4;
  ops::AdamWUpdate<float> op;

  Index blocks() const { return divide_up(op.size(), Index{kEach} * kBlockThreads); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared&) const {
    const Index first = thread.block() * kEach * kBlockThreads + thread.id();
    float parameters[kEach] = {};
    float gradient[kEach] = {};
    float mean[kEach] = {};
    float variance[kEach] = {};
    COHORT_UNROLL
    for (Index k = 0; k < kEach; ++k) {
      if (const Index i = first + k * kBlockThreads; i < op.parameters.size()) {
        parameters[k] = op.parameters[i];
        gradient[k] = op.gradient[i];
        mean[k] = op.mean[i];
        variance[k] = op.variance[i];
      }
    }
    ops::AdamWUpdate<float> held = op;
    held.parameters = {parameters, kEach};
    held.gradient = {gradient, kEach};
    held.mean = {mean, kEach};
    held.variance = {variance, kEach};
    COHORT_UNROLL
    for (Index k = 0; k < kEach; ++k) {
      if (const Index i = first + k * kBlockThreads; i < op.parameters.size()) {
        held(k);
        op.parameters[i] = parameters[k];
        op.mean[i] = mean[k];
        op.variance[i] = variance[k];
      }
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::AdamWUpdate<float>& op) {
  queue_of(backend).launch(AdamWKernel{op});
}

}  // namespace cohort::detail::gpu
