// The two forward products of LoRA, for all the adapters of a batch at once.
#pragma once

#include <span>

#include "cohort/core/backend.hpp"
#include "cohort/ops/elementwise.hpp"
#include "cohort/ops/gemm.hpp"

namespace cohort::ops {

/// One adapter's rows of a batch. The rows of each matrix are contiguous.
template <class T>
struct LoraSegment {
  MatrixView<const T> x{};
  MatrixView<const T> weights{};  ///< A [inputs, rank] or B [rank, outputs]
  MatrixView<T> out{};
  T scale = 1;  ///< for LoraDown

  void check(const char* op) const {
    detail::check_rows(op, "x", x, x.rows, weights.rows);
    detail::check_rows(op, "weights", weights, x.columns, out.columns);
    detail::check_rows(op, "out", out, x.rows, weights.columns);
  }
};

/// out = scale · x·A for each segment. The list is in host memory, and no outputs overlap.
template <class T>
struct LoraDown {
  static constexpr const char* name = "LoraDown";
  std::span<const LoraSegment<T>> segments{};

  void check() const {
    for (const LoraSegment<T>& segment : segments) {
      segment.check(name);
    }
  }

  template <Backend B>
  void generic(B& backend) const {
    for (const auto& [x, a, out, scale] : segments) {
      run(backend, Gemm<T>{x, a, out});
      const Index together = out.row_stride == out.columns ? out.rows : 1;
      for (Index row = 0; row < out.rows; row += together) {
        run(backend, Scale<T>{{out.row(row), together * out.columns}, scale});
      }
    }
  }
};

/// out += x·B for each segment. The list is in host memory, and no outputs overlap.
template <class T>
struct LoraUp {
  static constexpr const char* name = "LoraUp";
  std::span<const LoraSegment<T>> segments{};

  void check() const {
    for (const LoraSegment<T>& segment : segments) {
      segment.check(name);
    }
  }

  template <Backend B>
  void generic(B& backend) const {
    for (const LoraSegment<T>& segment : segments) {
      run(backend, Gemm<T>{segment.x, segment.weights, segment.out, true});
    }
  }
};

}  // namespace cohort::ops
