// A backend on OpenMP threads. Three functions run everything, and one op is made faster.
#pragma once

#include <cstddef>
#include <cstring>

#include "cohort/core/backend.hpp"
#include "cohort/ops/matmul.hpp"

struct OpenMp {
  using space = cohort::Host;
  using Index = cohort::Index;

  cohort::Allocation allocate(std::size_t bytes) { return cohort::Allocation::host(bytes); }

  void copy(void* to, const void* from, std::size_t bytes, cohort::Direction) {
    std::memcpy(to, from, bytes);
  }

  template <class F>
  void for_each(Index n, F f) {
#pragma omp parallel for if (n >= 64)
    for (Index i = 0; i < n; ++i) {
      f(i);
    }
  }

  // The rest is optional. Frozen weights are stored with 16 outputs side by side...
  static constexpr Index kPanel = 16;
  template <class W>
  static constexpr cohort::Packing packing{.panel = kPanel};

  // ...so that the compiler can turn the innermost loop into vector instructions.
  void run(const cohort::ops::Matmul<float, cohort::bf16>& op) {
    const Index panels = op.weights.packing.padded_rows(op.out.columns) / kPanel;
    for_each(panels * op.out.rows, [&](Index i) {
      const Index first = i / op.out.rows * kPanel;
      const Index row = i % op.out.rows;
      const cohort::bf16* panel = op.weights.slice_rows(first, kPanel).data;
      float sums[kPanel] = {};
      for (Index input = 0; input < op.x.columns; ++input) {
#pragma omp simd
        for (Index lane = 0; lane < kPanel; ++lane) {
          sums[lane] += op.x(row, input) * panel[input * kPanel + lane];
        }
      }
      for (Index lane = 0; lane < kPanel && first + lane < op.out.columns; ++lane) {
        op.out(row, first + lane) = sums[lane];
      }
    });
  }
};

static_assert(cohort::Backend<OpenMp>);
static_assert(cohort::overrides<OpenMp, cohort::ops::Matmul<float, cohort::bf16>>);
