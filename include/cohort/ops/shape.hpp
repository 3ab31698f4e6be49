// The shape checks that ops share. Each error names the op, the argument and the sizes.
#pragma once

#include "cohort/core/error.hpp"
#include "cohort/core/view.hpp"

namespace cohort::detail {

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
