// Kernels with a thread for each value, for the ops whose generic form has one for each row.
#pragma once

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/rope.hpp"

namespace cohort::detail::gpu {

template <class Op>
struct CellOf {
  Op op;

  COHORT_DEVICE void operator()(Index row, Index column) const { op.cell(row, column); }
};

template <class B, class Op, class = decltype(&Op::cell)>
void run_kernels(B& backend, const Op& op) {
  launch_cells(backend, CellOf<Op>{op}, op.size(), op.width());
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

}  // namespace cohort::detail::gpu
