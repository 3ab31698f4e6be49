// A matrix in pages of equal size, which grows without moving and wastes at most one page.
#pragma once

#include <vector>

#include "cohort/core/matrix.hpp"
#include "cohort/ops/pages.hpp"

namespace cohort::detail {

template <class T>
class PagedRows {
 public:
  PagedRows(Index width, Index page_rows) : width_(width), page_rows_(page_rows) {}

  /// What so many rows take.
  Index bytes(Index rows) const { return round_up(rows, page_rows_) * width_ * Index{sizeof(T)}; }

  template <Backend B>
  void reserve(B& backend, Index rows) {
    while (std::ssize(pages_) * page_rows_ < rows) {
      pages_.emplace_back(backend, page_rows_ * width_);
    }
  }

  void clear() {
    pages_.clear();
    table_ = {};
  }

  /// Appends the addresses of some pages, with null for those that it does not have.
  void list_pages(Index first, Index count, std::vector<T*>& addresses) {
    for (Index page = first; page < first + count; ++page) {
      addresses.push_back(page < std::ssize(pages_) ? pages_[page].data() : nullptr);
    }
  }

  /// The columns from `first` on of these rows, which count from the first of the listed pages.
  ops::PagePlaces<T> places(View<T* const> listed, View<const Index> rows, Index first = 0) const {
    return {listed, page_rows_, width_, rows, first};
  }

  /// A negative row is left out.
  template <Backend B>
  void write(B& backend, View<const Index> rows, const Matrix<T>& values) {
    const ops::PageWrite<T> writes[] = {{places(table(backend), rows), values.view()}};
    run(backend, ops::WritePages<T>{writes});
  }

  /// A negative row's values are unspecified.
  template <Backend B>
  Matrix<T> read(B& backend, View<const Index> rows, Index columns, Index first = 0) {
    Matrix<T> values(backend, rows.size(), columns);
    if (!values.empty()) {
      run(backend, ops::ReadPages<T>{places(table(backend), rows, first), values.view()});
    }
    return values;
  }

 private:
  template <Backend B>
  View<T* const> table(B& backend) {
    if (table_.size() < std::ssize(pages_)) {
      std::vector<T*> addresses;
      list_pages(0, std::ssize(pages_), addresses);
      table_ = upload(backend, addresses);
    }
    return view(table_);
  }

  Index width_;
  Index page_rows_;
  std::vector<Buffer<T>> pages_;
  Buffer<T*> table_;  // of the pages that there were when it was last needed
};

}  // namespace cohort::detail
