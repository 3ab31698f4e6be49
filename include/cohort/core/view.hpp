// Views: a pointer and a shape, over memory that somebody else owns.
#pragma once

#include <iterator>
#include <type_traits>

#include "cohort/core/config.hpp"

namespace cohort {

/// Contiguous values. A view given to a backend must lie in memory that this backend can address.
template <class T>
class View {
 public:
  using value_type = std::remove_const_t<T>;

  View() = default;
  COHORT_HOST_DEVICE View(T* data, Index size) : data_(data), size_(size) {}

  template <class U>
  requires std::is_same_v<const U, T> COHORT_HOST_DEVICE View(View<U> other)
      : View(other.data(), other.size()) {}

  COHORT_HOST_DEVICE T* data() const { return data_; }
  COHORT_HOST_DEVICE Index size() const { return size_; }
  COHORT_HOST_DEVICE bool empty() const { return size_ == 0; }
  COHORT_HOST_DEVICE T* begin() const { return data_; }
  COHORT_HOST_DEVICE T* end() const { return data_ + size_; }
  COHORT_HOST_DEVICE T& operator[](Index i) const { return data_[i]; }
  COHORT_HOST_DEVICE View slice(Index first, Index count) const { return {data_ + first, count}; }

 private:
  T* data_ = nullptr;
  Index size_ = 0;
};

/// A matrix in any storage order. Strides count elements.
template <class T>
struct MatrixView {
  using value_type = std::remove_const_t<T>;

  T* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = 0;
  Index column_stride = 1;

  template <class U>
  requires(std::is_same_v<U, const T> && !std::is_const_v<T>) COHORT_HOST_DEVICE
  operator MatrixView<U>() const {
    return {data, rows, columns, row_stride, column_stride};
  }

  COHORT_HOST_DEVICE bool empty() const { return rows == 0 || columns == 0; }

  COHORT_HOST_DEVICE T& operator()(Index row, Index column) const {
    return data[row * row_stride + column * column_stride];
  }

  /// The first element of a row.
  COHORT_HOST_DEVICE T* row(Index i) const { return data + i * row_stride; }

  // An empty matrix may have no storage to point into.
  COHORT_HOST_DEVICE MatrixView slice_rows(Index first, Index count) const {
    return {data + (empty() ? 0 : first * row_stride), count, columns, row_stride, column_stride};
  }

  COHORT_HOST_DEVICE MatrixView slice_columns(Index first, Index count) const {
    return {data + (empty() ? 0 : first * column_stride), rows, count, row_stride, column_stride};
  }

  COHORT_HOST_DEVICE MatrixView transposed() const {
    return {data, columns, rows, column_stride, row_stride};
  }
};

namespace detail {

// A type with `rows()` may be strided, whatever its iterators say, and has its own overload.
template <class Range>
concept FlatRange = std::contiguous_iterator<decltype(std::begin(std::declval<Range&>()))> &&
    !requires(Range & range) {
  range.rows();
};

}  // namespace detail

/// Views a vector, array or span. Nothing is copied.
template <detail::FlatRange Range>
auto view(Range& range) {
  using Value = std::remove_pointer_t<decltype(std::data(range))>;
  return View<Value>(std::data(range), static_cast<Index>(std::size(range)));
}

/// Views `values` as a row-major matrix with `columns` columns.
template <class T>
COHORT_HOST_DEVICE MatrixView<T> as_matrix(View<T> values, Index columns) {
  return {values.data(), columns == 0 ? 0 : values.size() / columns, columns, columns, 1};
}

}  // namespace cohort
