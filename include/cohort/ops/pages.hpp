// Ops that copy rows into and out of a matrix that is stored in pages.
#pragma once

#include <cstring>
#include <span>

#include "cohort/core/backend.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// The columns from `first` on of some rows of the pages.
template <class T>
struct PagePlaces {
  View<T* const> pages{};
  Index page_rows = 1;
  Index width = 0;
  View<const Index> rows{};
  Index first = 0;

  /// Null for a negative row, and for one whose page is null.
  COHORT_HOST_DEVICE T* of(Index i) const {
    T* const page = rows[i] < 0 ? nullptr : pages[rows[i] / page_rows];
    return page == nullptr ? nullptr : page + rows[i] % page_rows * width + first;
  }

  void check(const char* op, MatrixView<const T> values) const {
    detail::check_rows(op, "values", values, rows.size(), values.columns);
    require(first + values.columns <= width, op, ": the columns ", first, " to ",
            first + values.columns, " are not within a page's ", width);
  }
};

/// One matrix on its way into pages. A row that has no place is left out.
template <class T>
struct PageWrite {
  static constexpr const char* name = "WritePages";
  PagePlaces<T> to{};
  MatrixView<const T> from{};

  COHORT_HOST_DEVICE void operator()(Index row) const {
    if (T* const place = to.of(row)) {
      memcpy(place, from.row(row), from.columns * sizeof(T));
    }
  }
};

/// The list is in host memory.
template <class T>
struct WritePages {
  static constexpr const char* name = "WritePages";
  std::span<const PageWrite<T>> writes{};

  void check() const {
    for (const PageWrite<T>& write : writes) {
      write.to.check(name, write.from);
    }
  }

  template <Backend B>
  void generic(B& backend) const {
    for (const PageWrite<T>& write : writes) {
      if (!write.from.empty()) {
        backend.for_each(write.from.rows, write);
      }
    }
  }
};

/// A row that has no place stays as it is.
template <class T>
struct ReadPages {
  static constexpr const char* name = "ReadPages";
  PagePlaces<T> from{};
  MatrixView<T> to{};

  void check() const { from.check(name, to); }
  Index size() const { return to.empty() ? 0 : to.rows; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    if (const T* const place = from.of(row)) {
      memcpy(to.row(row), place, to.columns * sizeof(T));
    }
  }
};

}  // namespace cohort::ops
