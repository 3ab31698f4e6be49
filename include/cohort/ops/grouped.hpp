// Products in which each group of rows has a matrix of its own. Rows in no group are left alone.
//
// The generic forms read the groups on the host and run a plain product for each, so a backend that
// has tuned those has tuned these. Only one that would wait for the host gains from overriding
// them.
#pragma once

#include <vector>

#include "cohort/ops/groups.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort::detail {

/// Calls `f(group's number, a function that slices its rows out of a matrix)`.
template <Backend B, class F>
void for_each_group(B& backend, View<const ops::RowGroup> groups, const F& f) {
  const std::vector<ops::RowGroup> on_host = download(backend, groups);
  for (Index i = 0; i < groups.size(); ++i) {
    if (const ops::RowGroup group = on_host[i]; group.rows > 0) {
      f(i, [group](auto matrix) { return matrix.slice_rows(group.first, group.rows); });
    }
  }
}

}  // namespace cohort::detail

namespace cohort::ops {

/// Matrices of one shape, whose starts lie `stride` apart.
template <class T>
struct MatrixStack {
  MatrixView<T> first{};
  Index stride = 0;

  COHORT_HOST_DEVICE MatrixView<T> operator[](Index i) const {
    return {first.data + i * stride, first.rows, first.columns, first.row_stride,
            first.column_stride};
  }

  MatrixStack transposed() const { return {first.transposed(), stride}; }
};

/// Matmul, or with `backward` MatmulBackward, with each group's frozen weights.
template <class T, class W>
struct GroupedMatmul {
  static constexpr const char* name = "GroupedMatmul";
  static constexpr unsigned kFeatures = Matmul<T, W>::kFeatures;

  template <class B, class Base>
  static constexpr bool kSuitsBoth = Matmul<T, W>::template kSuitsBoth<B, Base>;

  View<const RowGroup> groups{};
  View<const WeightView<W>> weights{};  ///< in the backend's memory, as are the groups
  MatrixView<const T> x{};
  MatrixView<T> out{};
  Arithmetic arithmetic = Arithmetic::full;
  bool backward = false;

  unsigned features() const {
    return detail::when(arithmetic == Arithmetic::bf16, kBf16Arithmetic);
  }

  void check() const {
    detail::check_size(name, "weights", weights, groups.size());
    detail::check_rows(name, "x", x, out.rows, x.columns);
    detail::check_rows(name, "out", out, x.rows, out.columns);
  }

  template <Backend B>
  void generic(B& backend) const {
    const std::vector<WeightView<W>> each = download(backend, weights);
    detail::for_each_group(backend, groups, [&](Index i, const auto& own) {
      backward ? run(backend, MatmulBackward<T, W>{own(x), each[i], own(out), false, arithmetic})
               : run(backend, Matmul<T, W>{own(x), each[i], own(out), arithmetic});
    });
  }
};

/// out = a · b[group], or with `accumulate` out plus that.
template <class T>
struct GroupedGemm {
  static constexpr const char* name = "GroupedGemm";
  View<const RowGroup> groups{};
  MatrixView<const T> a{};
  MatrixStack<const T> b{};
  MatrixView<T> out{};
  bool accumulate = false;

  void check() const {
    detail::check_rows(name, "a", a, out.rows, b.first.rows);
    detail::check_rows(name, "out", out, a.rows, b.first.columns);
  }

  template <Backend B>
  void generic(B& backend) const {
    detail::for_each_group(backend, groups, [&](Index i, const auto& own) {
      run(backend, Gemm<T>{own(a), b[i], own(out), accumulate});
    });
  }
};

/// d_b[group] += aᵀ · d_out over the group's rows: the gradient of GroupedGemm's matrices.
template <class T>
struct GroupedGemmBackward {
  static constexpr const char* name = "GroupedGemmBackward";
  View<const RowGroup> groups{};
  MatrixView<const T> a{};
  MatrixView<const T> d_out{};
  MatrixStack<T> d_b{};

  void check() const {
    detail::check_rows(name, "a", a, d_out.rows, a.columns);
    detail::check_rows(name, "d_out", d_out, a.rows, d_out.columns);
    detail::check_rows(name, "d_b", d_b.first, a.columns, d_out.columns);
  }

  template <Backend B>
  void generic(B& backend) const {
    detail::for_each_group(backend, groups, [&](Index i, const auto& own) {
      run(backend, Gemm<T>{own(a).transposed(), own(d_out), d_b[i], true});
    });
  }
};

}  // namespace cohort::ops
