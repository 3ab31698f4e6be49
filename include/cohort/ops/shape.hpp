// What ops share: a loop over a row, and shape checks that name the op, the argument and the sizes.
#pragma once

#include "cohort/core/error.hpp"
#include "cohort/core/view.hpp"

namespace cohort::detail {

/// One row of an op whose values do not depend on each other. A GPU gives each cell a thread.
template <class Op>
COHORT_HOST_DEVICE void each_cell(const Op& op, Index row) {
  for (Index column = 0; column < op.width(); ++column) {
    op.cell(row, column);
  }
}

template <class T>
void check_size(const char* op, const char* argument, View<T> values, Index size) {
  require(values.size() == size, op, ": ", argument, " has ", values.size(), " values, but ", size,
          " are needed");
}

/// A matrix in any storage order.
template <class T>
void check_shape(const char* op, const char* argument, MatrixView<T> matrix, Index rows,
                 Index columns) {
  require(matrix.rows == rows && matrix.columns == columns, op, ": ", argument, " is ", matrix.rows,
          " x ", matrix.columns, ", but ", rows, " x ", columns, " is needed");
}

/// A matrix whose rows are contiguous.
template <class T>
void check_rows(const char* op, const char* argument, MatrixView<T> matrix, Index rows,
                Index columns) {
  check_shape(op, argument, matrix, rows, columns);
  require(matrix.column_stride == 1, op, ": ", argument, " has column stride ",
          matrix.column_stride, ", but its rows must be contiguous");
}

}  // namespace cohort::detail
