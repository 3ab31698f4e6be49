// The products of adapters' gradients. One side of each is a rank, so they take as long as reading
// the other matrix, and a warp takes its factors straight from memory.
#pragma once

#include "cohort/backend/cuda/group_tile.hpp"
#include "cohort/backend/cuda/partial_sums.hpp"
#include "cohort/core/matrix.hpp"
#include "cohort/ops/gemm.hpp"
#include "cohort/ops/grouped.hpp"

namespace cohort::detail::gpu {

/// One part of the sums of one patch. With several parts, `out` has the rows of each in turn.
struct GemmPatch {
  static constexpr int kPartSteps = 512;
  ops::Gemm<float> op;
  Index part_steps = kPartSteps;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index patch) const {
    const Index across = divide_up(op.b.columns, kPatch);
    const Index down = divide_up(op.a.rows, kPatch);
    const Index first_column = patch % across * kPatch;
    const Index first_row = patch / across % down * kPatch;
    const Index part = patch / across / down;
    const int rows = static_cast<int>(least(op.a.rows - first_row, kPatch));
    const int columns = static_cast<int>(least(op.b.columns - first_column, kPatch));
    const auto steps = static_cast<int>(least(op.a.columns - part * part_steps, part_steps));

    // With no branch around a load, none waits for another. Rows and columns beyond the edge repeat
    // the last, and are not written.
    const auto at = [&](const float* line, Index stride, int k) {
      const float value = line[(part * part_steps + least(k, steps - 1)) * stride];
      return k < steps ? value : 0;
    };
    Patch sums{};
    for (int step = 0; step < steps; step += kPatch) {
      const Patch left = left_patch(thread, [&](int i, int k) {
        return at(&op.a(first_row + least(i, rows - 1), 0), op.a.column_stride, step + k);
      });
      const Patch right = right_patch(thread, [&](int k, int j) {
        return at(&op.b(0, first_column + least(j, columns - 1)), op.b.row_stride, step + k);
      });
      add_product(thread, sums, terms_of(left), terms_of(right));
    }

    const auto out =
        op.out.slice_rows(part * op.a.rows + first_row, rows).slice_columns(first_column, columns);
    const Patch before = left_patch(thread, [&](int i, int j) {
      return op.accumulate && i < rows && j < columns ? out.row(i)[j] : 0;
    });
    COHORT_UNROLL
    for (int i = 0; i < 8; ++i) {
      if (patch_row(thread, i) < rows && patch_column(thread, i) < columns) {
        out.row(patch_row(thread, i))[patch_column(thread, i)] = before.at[i] + sums.at[i];
      }
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::Gemm<float>& op) {
  const MatrixView<float> out = op.out;
  const Index patches = divide_up(out.rows, kPatch) * divide_up(out.columns, kPatch);
  const Index parts = divide_up(op.a.columns, GemmPatch::kPartSteps);
  if (parts <= 1) {
    return launch_warps(backend, GemmPatch{op}, patches);
  }
  Matrix<float> shares(backend, parts * out.rows, out.columns);
  launch_warps(backend, GemmPatch{{op.a, op.b, shares.view()}}, parts * patches);
  const PartialSums sums{shares.flat().data(), parts, side(out.rows), side(out.columns),
                         side(out.columns),    1};
  launch_cells(backend, JoinCell{sums, out, op.accumulate}, out.rows, out.columns);
}

struct GroupedPatch {
  ops::GroupedGemm<float> op;

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index patch) const {
    const Index across = divide_up(op.out.columns, kPatch);
    const GroupTile tile(op.groups, kPatch, static_cast<int>(patch / across));
    if (const int rows = least(tile.end - tile.first, kPatch); rows > 0) {
      const ops::Gemm<float> own{op.a.slice_rows(tile.first, rows), op.b[tile.group],
                                 op.out.slice_rows(tile.first, rows), op.accumulate};
      GemmPatch{own, op.a.columns}(thread, patch % across);
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::GroupedGemm<float>& op) {
  const Index tiles =
      op.groups.empty() ? 0 : GroupTile::count(side(op.a.rows), op.groups.size(), kPatch);
  launch_warps(backend, GroupedPatch{op}, tiles * divide_up(op.out.columns, kPatch));
}

struct GroupedGradientPatch {
  ops::GroupedGemmBackward<float> op;
  Index patches;  // of one group

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Index patch) const {
    if (const auto [first, rows] = op.groups[patch / patches]; rows > 0) {
      const ops::Gemm<float> own{op.a.slice_rows(first, rows).transposed(),
                                 op.d_out.slice_rows(first, rows), op.d_b[patch / patches], true};
      GemmPatch{own, rows}(thread, patch % patches);
    }
  }
};

template <class B>
void run_kernels(B& backend, const ops::GroupedGemmBackward<float>& op) {
  const Index patches = divide_up(op.a.columns, kPatch) * divide_up(op.d_out.columns, kPatch);
  launch_warps(backend, GroupedGradientPatch{op, patches}, patches * op.groups.size());
}

}  // namespace cohort::detail::gpu
