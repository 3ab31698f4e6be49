// Views of Eigen's vectors, matrices, arrays, blocks and maps.
#pragma once

#include <Eigen/Core>
#include <type_traits>
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/core/view.hpp"

namespace cohort {
namespace detail {

template <class Derived>
void take_eigen_dense(const Eigen::DenseBase<Derived>&);

template <class Dense>
concept EigenDense = requires(Dense& dense) {
  detail::take_eigen_dense(dense);
};

}  // namespace detail

/// Views anything of Eigen's that lies in memory, in either storage order. The view is const if
/// the object is. An expression such as `a + b`, or a temporary matrix, does not compile.
template <detail::EigenDense Dense>
auto matrix_view(Dense&& dense) {
  using Type = std::remove_cvref_t<Dense>;
  static_assert((Type::Flags & Eigen::DirectAccessBit) != 0,
                "an Eigen expression has no memory to view; assign it to a matrix first");
  static_assert(std::is_lvalue_reference_v<Dense> ||
                    !std::is_base_of_v<Eigen::PlainObjectBase<typename Type::PlainObject>, Type>,
                "a view of a temporary matrix would dangle; give the matrix a name");
  using Value = std::remove_pointer_t<decltype(dense.data())>;
  return MatrixView<Value>{dense.data(), dense.rows(), dense.cols(), dense.rowStride(),
                           dense.cols() > 1 ? dense.colStride() : 1};
}

/// Views one contiguous row or column.
template <detail::EigenDense Dense>
auto view(Dense&& dense) {
  const auto matrix = matrix_view(std::forward<Dense>(dense));
  const Index size = matrix.rows * matrix.columns;
  require(matrix.rows <= 1 || matrix.columns <= 1, "view: the Eigen object is ", matrix.rows, " x ",
          matrix.columns, ", not a vector; use matrix_view");
  const Index stride = matrix.rows == 1 ? matrix.column_stride : matrix.row_stride;
  require(size <= 1 || stride == 1, "view: the Eigen vector is not contiguous: its stride is ",
          stride, "; use matrix_view");
  return View(matrix.data, size);
}

}  // namespace cohort
