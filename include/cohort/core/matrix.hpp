// A row-major matrix in a backend's memory, for intermediate values.
#pragma once

#include "cohort/core/buffer.hpp"

namespace cohort::detail {

template <class T>
class Matrix {
 public:
  Matrix() = default;

  template <Backend B>
  Matrix(B& backend, Index rows, Index columns)
      : values_(backend, rows * columns), columns_(columns) {}

  Index rows() const { return columns_ == 0 ? 0 : values_.size() / columns_; }
  Index columns() const { return columns_; }
  bool empty() const { return values_.empty(); }

  View<T> flat() { return cohort::view(values_); }
  View<const T> flat() const { return cohort::view(values_); }
  MatrixView<T> view() { return as_matrix(flat(), columns_); }
  MatrixView<const T> view() const { return as_matrix(flat(), columns_); }

 private:
  Buffer<T> values_;
  Index columns_ = 0;
};

}  // namespace cohort::detail
