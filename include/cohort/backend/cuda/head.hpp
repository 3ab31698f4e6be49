// The kernels of the log-prob head, which reduce each tile of logits as the product makes it.
#pragma once

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/softmax.hpp"

namespace cohort::detail::gpu {

/// A warp holds a row's tile in registers, so the logits are read once.
struct SumsOfTile {
  ops::SoftmaxTiles<float> op;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index i) const {
    constexpr int kEach = ops::kVocabularyTile / kLanes;
    const Index row = i / op.tiles.columns;
    const Index tile = i % op.tiles.columns;
    const View<const float> logits = op.tile_of(op.logits, row, tile);
    float held[kEach];
    float max = -INFINITY;
    COHORT_UNROLL
    for (int k = 0; k < kEach; ++k) {
      const int column = k * kLanes + lane_of(thread);
      held[k] = column < logits.size() ? logits[column] : -INFINITY;
      max = std::fmax(max, held[k]);
    }
    max = lane_max(thread, max);
    const float inverse = op.inverse_temperatures[row];
    float sum = 0;
    float moment = 0;
    COHORT_UNROLL
    for (int k = 0; k < kEach; ++k) {
      if (k * kLanes + lane_of(thread) < logits.size()) {
        const float z = (held[k] - max) * inverse;
        const float weight = std::exp(z);
        sum += weight;
        moment = multiply_add(z, weight, moment);
      }
    }
    sum = lane_sum(thread, sum);
    moment = lane_sum(thread, moment);
    if (lane_of(thread) == 0) {
      op.tiles(row, tile) = {max, sum, moment};
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::SoftmaxTiles<float>& op) {
  launch_warps(backend, SumsOfTile{op}, op.size());
}

struct MergeRow {
  ops::SoftmaxMerge<float> op;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index row) const {
    float max = -INFINITY;
    for (Index tile = lane_of(thread); tile < op.tiles.columns; tile += kLanes) {
      max = std::fmax(max, op.tiles(row, tile).max);
    }
    max = lane_max(thread, max);
    double sum = 0;
    double moment = 0;
    for (Index tile = lane_of(thread); tile < op.tiles.columns; tile += kLanes) {
      const ops::SoftmaxSums<float> part = op.tiles(row, tile);
      const double shift = (double{part.max} - max) * op.inverse_temperatures[row];
      const double weight = std::exp(shift);
      sum = multiply_add<double>(weight, part.sum, sum);
      moment = multiply_add(weight, multiply_add<double>(shift, part.sum, part.moment), moment);
    }
    sum = lane_sum(thread, sum);
    moment = lane_sum(thread, moment);
    if (lane_of(thread) == 0) {
      const double log_sum = std::log(sum);
      op.rows[row] = {max, static_cast<float>(log_sum), static_cast<float>(log_sum - moment / sum)};
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::SoftmaxMerge<float>& op) {
  launch_warps(backend, MergeRow{op}, op.size());
}

/// The generic op, on one column.
struct SoftmaxBackwardCell {
  ops::SoftmaxBackward<float> op;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    ops::SoftmaxBackward<float> one = op;
    one.logits = op.logits.slice_columns(column, 1);
    one.first_token += column;
    one(row);
  }
};

template <class B>
void run_kernels(B& backend, const ops::SoftmaxBackward<float>& op) {
  launch_cells(backend, SoftmaxBackwardCell{op}, op.logits.rows, op.logits.columns);
}

}  // namespace cohort::detail::gpu
