// The two forward products of LoRA, for all the adapters of a batch at once.
#pragma once

#include <algorithm>
#include <span>

#include "cohort/core/backend.hpp"
#include "cohort/ops/elementwise.hpp"
#include "cohort/ops/matmul.hpp"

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

/// A frozen product, Matmul or ModeMatmul, and then LoraUp on rows of its output. An override can
/// add each adapter's term while that part of the output is in cache.
template <class T, class Product>
struct LoraMatmul {
  static constexpr const char* name = "LoraMatmul";
  Product product{};
  std::span<const LoraSegment<T>> segments{};

  /// The row of the product's output at which a segment begins.
  Index first_row(const LoraSegment<T>& segment) const {
    return (segment.out.data - product.out.data) / std::max<Index>(product.out.row_stride, 1);
  }

  void check() const {
    product.check();
    for (const LoraSegment<T>& segment : segments) {
      segment.check(name);
      const Index first = first_row(segment);
      require(first >= 0 && first + segment.out.rows <= product.out.rows &&
                  segment.out.data == product.out.row(first) &&
                  segment.out.columns == product.out.columns &&
                  segment.out.row_stride == product.out.row_stride,
              name, ": a segment's out is not whole rows of the product's");
    }
  }

  template <Backend B>
  void generic(B& backend) const {
    run(backend, product);
    run(backend, LoraUp<T>{segments});
  }
};

}  // namespace cohort::ops
