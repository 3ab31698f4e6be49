// A backend on libtorch's threads and its GEMM, for tensors on the CPU.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/InferenceMode.h>

#include <cstddef>
#include <cstring>

#include "cohort/core/backend.hpp"
#include "cohort/ops/matmul.hpp"

struct TorchBackend {
  using space = cohort::Host;
  using Index = cohort::Index;

  cohort::Allocation allocate(std::size_t bytes) { return cohort::Allocation::host(bytes); }

  void copy(void* to, const void* from, std::size_t bytes, cohort::Direction) {
    std::memcpy(to, from, bytes);
  }

  template <class F>
  void for_each(Index n, F f) {
    at::parallel_for(0, n, 8, [&f](Index first, Index end) {
      const F own = f;  // a copy that no store can alias, so that the loop vectorises
      for (Index i = first; i < end; ++i) {
        own(i);
      }
    });
  }

  // An update then runs only backward. libtorch's sums depend on the batch, so it is not the
  // default.
  static constexpr bool reuses_activations = true;

  // Frozen weights load as floats, so every product of the model comes to Gemm.
  using weight_type = float;

  void run(const cohort::ops::Gemm<float>& op) {
    // With few rows, libtorch shares out a product poorly. So each thread takes some columns.
    const bool by_rows = op.out.rows >= op.out.columns;
    const Index work = 1 + op.a.columns * (by_rows ? op.out.columns : op.out.rows);
    at::parallel_for(0, by_rows ? op.out.rows : op.out.columns, 1 + (1 << 17) / work,
                     [&](Index first, Index end) {
                       const c10::InferenceMode no_autograd;
                       const Index count = end - first;
                       at::Tensor out = tensor(by_rows ? op.out.slice_rows(first, count)
                                                       : op.out.slice_columns(first, count));
                       at::addmm_out(out, out,
                                     tensor(by_rows ? op.a.slice_rows(first, count) : op.a),
                                     tensor(by_rows ? op.b : op.b.slice_columns(first, count)),
                                     op.accumulate ? 1 : 0);
                     });
  }

  static at::Tensor tensor(cohort::MatrixView<const float> matrix) {
    return at::from_blob(const_cast<float*>(matrix.data), {matrix.rows, matrix.columns},
                         {matrix.row_stride, matrix.column_stride}, at::kFloat);
  }
};

static_assert(cohort::Backend<TorchBackend>);
static_assert(cohort::overrides<TorchBackend, cohort::ops::Gemm<float>>);
