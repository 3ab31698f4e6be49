// A matrix in pages of equal size, which grows without moving and wastes at most one page.
#pragma once

#include <cstring>
#include <vector>

#include "cohort/core/matrix.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::detail {

inline constexpr Index kPageRows = 32;

/// Columns from `first` on of some rows of the pages. A negative row is left out.
template <class T>
struct PagePlaces {
  View<T* const> pages;
  Index width;
  View<const Index> rows;
  Index first;

  COHORT_HOST_DEVICE T* of(Index i) const {
    return pages[rows[i] / kPageRows] + rows[i] % kPageRows * width + first;
  }
};

template <class T>
struct WritePages {
  static constexpr const char* name = "WritePages";
  PagePlaces<T> to;
  MatrixView<const T> from;

  COHORT_HOST_DEVICE void operator()(Index i) const {
    if (to.rows[i] >= 0) {
      memcpy(to.of(i), from.row(i), from.columns * sizeof(T));
    }
  }
};

template <class T>
struct ReadPages {
  static constexpr const char* name = "ReadPages";
  PagePlaces<T> from;
  MatrixView<T> to;

  COHORT_HOST_DEVICE void operator()(Index i) const {
    if (from.rows[i] >= 0) {
      memcpy(to.row(i), from.of(i), to.columns * sizeof(T));
    }
  }
};

template <class T>
class PagedRows {
 public:
  explicit PagedRows(Index width) : width_(width) {}

  /// What so many rows take.
  Index bytes(Index rows) const {
    return divide_up(rows, kPageRows) * kPageRows * width_ * Index{sizeof(T)};
  }

  template <Backend B>
  void reserve(B& backend, Index rows) {
    while (std::ssize(pages_) * kPageRows < rows) {
      pages_.emplace_back(backend, kPageRows * width_);
    }
    if (table_.size() < std::ssize(pages_)) {
      std::vector<T*> table;
      for (Buffer<T>& page : pages_) {
        table.push_back(page.data());
      }
      table_ = upload(backend, table);
    }
  }

  void clear() {
    pages_.clear();
    table_ = {};
  }

  /// Writes the columns from `first` on of these rows. A negative row is left out.
  template <Backend B>
  void write(B& backend, View<const Index> rows, const Matrix<T>& values, Index first = 0) {
    if (!values.empty()) {
      backend.for_each(rows.size(),
                       WritePages<T>{{view(table_), width_, rows, first}, values.view()});
    }
  }

  /// A negative row's values are unspecified.
  template <Backend B>
  Matrix<T> read(B& backend, View<const Index> rows, Index columns, Index first = 0) const {
    Matrix<T> values(backend, rows.size(), columns);
    if (!values.empty()) {
      backend.for_each(rows.size(),
                       ReadPages<T>{{view(table_), width_, rows, first}, values.view()});
    }
    return values;
  }

 private:
  Index width_;
  std::vector<Buffer<T>> pages_;
  Buffer<T*> table_;
};

}  // namespace cohort::detail
