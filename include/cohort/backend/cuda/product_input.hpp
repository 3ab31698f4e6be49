// The first of a product's two launches. In one pass over the input it applies the norm or the
// gated activation, writes the result as bf16 terms, and multiplies it by each adapter's A.
#pragma once

#include "cohort/backend/cuda/norm.hpp"
#include "cohort/backend/cuda/partial_sums.hpp"
#include "cohort/ops/project.hpp"

namespace cohort::detail::gpu {

/// How many adapters' terms fit in a kernel's arguments, so that nothing is uploaded.
inline constexpr int kMostTerms = 48;

/// x · A for some rows.
struct DownTerm {
  const float* a;
  float* parts;  // [parts, rows, rank]
  int a_stride;
  int first_row;
  int rows;
  int rank;
};

/// A block takes 16 rows, and a run of parts of their columns.
struct InputKernel {
  static constexpr int kPart = 8 * kLanes;
  static constexpr int kWarpRows = kPatch / kWarps;

  struct Shared {
    Tile<kPatch, kPart> high;
    Tile<kPatch, kPart> low;
  };

  ops::LinearInput<float> input{};
  MatrixView<Words> high{};  // either may be empty
  MatrixView<Words> low{};
  int first_row = 0;
  int end_row = 0;
  int runs = 0;  // the blocks that share 16 rows
  int term_count = 0;
  DownTerm terms[kMostTerms]{};

  COHORT_HOST_DEVICE int parts() const {
    return static_cast<int>(divide_up(input.x.columns, kPart));
  }

  /// With rows enough to fill the GPU, a block takes all the parts, and works out the norms once.
  template <class B>
  void launch(B& backend) {
    const bool fills = end_row - first_row >= 2 * kPatch * queue_of(backend).processors();
    runs = fills ? least(parts(), 1) : parts();
    queue_of(backend).launch(*this);
  }

  Index blocks() const { return divide_up(end_row - first_row, kPatch) * runs; }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const int top = first_row + static_cast<int>(thread.block() / runs) * kPatch;
    const int own = warp_of(thread) * kWarpRows;
    float inverses[kWarpRows] = {};
    COHORT_UNROLL
    for (int i = 0; i < kWarpRows; ++i) {
      if (!input.norm.empty() && top + own + i < end_row) {
        inverses[i] =
            warp_inverse_rms(thread, input.x.row(top + own + i), input.x.columns, input.epsilon);
      }
    }
    for (int part = static_cast<int>(thread.block() % runs); part < parts(); part += runs) {
      const int column = part * kPart + 8 * lane_of(thread);
      COHORT_UNROLL
      for (int i = 0; i < kWarpRows; ++i) {
        const int row = top + own + i;
        const bool real = row < end_row && column < input.x.columns;
        const Terms split = terms_of(real ? values(thread, row, column, inverses[i]) : Patch{});
        shared.high.words[own + i][lane_of(thread)] = split.high;
        shared.low.words[own + i][lane_of(thread)] = split.low;
        if (real && !high.empty()) {
          high.row(row)[column / 8] = split.high;
        }
        if (real && !low.empty()) {
          low.row(row)[column / 8] = split.low;
        }
      }
      if (term_count > 0) {
        thread.sync();
        multiply_terms(thread, shared, top, part);
        thread.sync();
      }
    }
  }

 private:
  template <class Thread>
  COHORT_DEVICE Patch values(Thread thread, int row, int column, float inverse) const {
    const int width = static_cast<int>(input.x.columns);
    Patch x = read_eight(thread, input.x.row(row), column, width);
    if (!input.norm.empty()) {
      const Patch weights = read_eight(thread, input.norm.data(), column, width);
      COHORT_UNROLL
      for (int i = 0; i < 8; ++i) {
        x.at[i] = x.at[i] * inverse * weights.at[i];
      }
    } else if (!input.up.empty()) {
      const Patch up = read_eight(thread, input.up.row(row), column, width);
      COHORT_UNROLL
      for (int i = 0; i < 8; ++i) {
        x.at[i] = ops::gated(input.activation, x.at[i], up.at[i]);
      }
    }
    return x;
  }

  // The warps take turns at each 16 columns of each term that has one of the block's rows.
  template <class Thread>
  COHORT_DEVICE void multiply_terms(Thread thread, const Shared& shared, int top, int part) const {
    int turn = 0;
    for (int t = 0; t < term_count; ++t) {
      const DownTerm& term = terms[t];
      const bool overlaps = term.first_row < top + kPatch && term.first_row + term.rows > top;
      for (int column = 0; overlaps && column < term.rank; column += kPatch) {
        if (turn++ % kWarps == warp_of(thread)) {
          multiply(thread, shared, term, top, part, column);
        }
      }
    }
  }

  template <class Thread>
  COHORT_DEVICE void multiply(Thread thread, const Shared& shared, const DownTerm& term, int top,
                              int part, int column) const {
    const int steps = least(static_cast<int>(input.x.columns) - part * kPart, kPart);
    const float* a = term.a + Index{part} * kPart * term.a_stride + column;
    Patch sums{};
    COHORT_UNROLL_4
    for (int step = 0; step < steps; step += kPatch) {
      const Patch right = right_patch(thread, [&](int k, int j) {
        return step + k < steps && column + j < term.rank ? a[(step + k) * term.a_stride + j] : 0;
      });
      add_product(thread, sums,
                  {shared.high.left(thread, 0, step), shared.low.left(thread, 0, step)},
                  terms_of(right));
    }
    COHORT_UNROLL
    for (int i = 0; i < 8; i += 2) {
      const int row = top + patch_row(thread, i);
      if (row >= term.first_row && row < least(term.first_row + term.rows, end_row)) {
        float* to = term.parts + (Index{part} * term.rows + row - term.first_row) * term.rank;
        write_pair(thread, sums, i, to, column + patch_column(thread, i), term.rank);
      }
    }
  }
};

}  // namespace cohort::detail::gpu
