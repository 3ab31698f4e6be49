// Kernels with a thread for each value, for the ops whose generic form has one for each row.
#pragma once

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/elementwise.hpp"
#include "cohort/ops/rope.hpp"
#include "cohort/ops/rows.hpp"
#include "cohort/ops/weights.hpp"

namespace cohort::detail::gpu {

struct AddCell {
  ops::Add<float> op;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    op.values.row(row)[column] += op.addend.row(row)[column];
  }
};

template <class B>
void run_kernels(B& backend, const ops::Add<float>& op) {
  launch_cells(backend, AddCell{op}, op.values.rows, op.values.columns);
}

struct RopePair {
  MatrixView<float> x;
  MatrixView<const float> rotations;
  Index sign;
  Index head_stride;

  COHORT_DEVICE void operator()(Index row, Index pair) const {
    const Index half = rotations.columns / 2;
    const Index i = pair % half;
    float* head = x.row(row) + pair / half * head_stride;
    const float cosine = rotations.row(row)[i];
    const float sine = static_cast<float>(sign) * rotations.row(row)[half + i];
    const float first = head[i];
    const float second = head[half + i];
    head[i] = multiply_add(first, cosine, -second * sine);
    head[half + i] = multiply_add(second, cosine, first * sine);
  }
};

template <class B>
void run_kernels(B& backend, const ops::Rope<float>& op) {
  launch_cells(backend, RopePair{op.x, op.rotations, op.inverse ? -1 : 1, op.head_stride()},
               op.x.rows, op.x.columns / op.head_stride() * op.rotations.columns / 2);
}

struct GatherCell {
  ops::GatherRows<float> op;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    const Index source = op.rows[row];
    op.out.row(row)[column] = source < 0 ? 0 : op.from.row(source)[column];
  }
};

template <class B>
void run_kernels(B& backend, const ops::GatherRows<float>& op) {
  launch_cells(backend, GatherCell{op}, op.out.rows, op.out.columns);
}

struct ScatterCell {
  ops::ScatterRows<float> op;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    op.out.row(op.rows[row])[column] = op.from.row(row)[column];
  }
};

template <class B>
void run_kernels(B& backend, const ops::ScatterRows<float>& op) {
  launch_cells(backend, ScatterCell{op}, op.from.rows, op.from.columns);
}

/// A segmented sum. Each value adds up its own segment in order, so nothing is atomic.
struct SumCell {
  ops::SumRows<float> op;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    float sum = 0;
    for (const Index source : op.sources[row]) {
      sum += op.from.row(source)[column];
    }
    op.out.row(row)[column] = sum;
  }
};

template <class B>
void run_kernels(B& backend, const ops::SumRows<float>& op) {
  launch_cells(backend, SumCell{op}, op.out.rows, op.out.columns);
}

template <class W>
struct EmbedCell {
  ops::Embed<float, W> op;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    op.out.row(row)[column] = op.weights(op.tokens[row], column);
  }
};

template <class B, class W>
void run_kernels(B& backend, const ops::Embed<float, W>& op) {
  launch_cells(backend, EmbedCell<W>{op}, op.out.rows, op.out.columns);
}

template <class W>
struct PackCell {
  ops::Pack<W> op;

  COHORT_DEVICE void operator()(Index row, Index column) const {
    const bool inside = row < op.from.rows && column < op.from.columns;
    op.to[op.packing.offset(row, column, op.from.columns)] = inside ? op.from(row, column) : W{};
  }
};

template <class B, class W>
void run_kernels(B& backend, const ops::Pack<W>& op) {
  launch_cells(backend, PackCell<W>{op}, op.size(), op.packing.padded_columns(op.from.columns));
}

}  // namespace cohort::detail::gpu
