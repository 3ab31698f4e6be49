// Rows of different lengths, as flat values plus offsets.
#pragma once

#include <initializer_list>
#include <iterator>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/core/view.hpp"

namespace cohort {

/// Row i is `values[offsets[i]]` up to `values[offsets[i + 1]]`.
template <class T>
struct RaggedView {
  View<T> values;
  View<const Index> offsets;

  template <class U>
  requires(std::is_same_v<U, const T> && !std::is_const_v<T>) COHORT_HOST_DEVICE
  operator RaggedView<U>() const {
    return {values, offsets};
  }

  COHORT_HOST_DEVICE Index rows() const { return offsets.empty() ? 0 : offsets.size() - 1; }

  COHORT_HOST_DEVICE View<T> operator[](Index row) const {
    return values.slice(offsets[row], offsets[row + 1] - offsets[row]);
  }
};

/// Checks offsets in host memory: they start at 0, never fall, and end at `size`.
inline void check_offsets(std::string_view field, View<const Index> offsets, Index size) {
  require(!offsets.empty(), field, ": offsets are empty; n rows need n + 1 offsets");
  require(offsets[0] == 0, field, ": the offsets of row 0 start at ", offsets[0], ", not at 0");
  const Index rows = offsets.size() - 1;
  for (Index row = 0; row < rows; ++row) {
    require(offsets[row] <= offsets[row + 1], field, ": the offsets of row ", row, " fall from ",
            offsets[row], " to ", offsets[row + 1]);
  }
  require(offsets[rows] == size, field, ": the offsets of row ", rows - 1, " end at ",
          offsets[rows], ", but there are ", size, " values");
}

/// A ragged array that owns its values, in host memory.
template <class T>
class Ragged {
 public:
  Ragged() = default;

  Ragged(std::initializer_list<std::initializer_list<T>> rows) {
    for (const auto& row : rows) {
      push_back(row);
    }
  }

  Ragged(std::vector<T> values, std::vector<Index> offsets)
      : values_(std::move(values)), offsets_(std::move(offsets)) {
    check_offsets("Ragged", view(offsets_), std::ssize(values_));
  }

  template <class Range>
  void push_back(const Range& row) {
    values_.insert(values_.end(), std::begin(row), std::end(row));
    offsets_.push_back(std::ssize(values_));
  }

  Index rows() const { return std::ssize(offsets_) - 1; }
  const std::vector<T>& values() const { return values_; }
  const std::vector<Index>& offsets() const { return offsets_; }
  View<T> operator[](Index row) { return view(*this)[row]; }
  View<const T> operator[](Index row) const { return view(*this)[row]; }
  bool operator==(const Ragged&) const = default;

  template <class U>
  friend RaggedView<U> view(Ragged<U>& ragged);

 private:
  std::vector<T> values_;
  std::vector<Index> offsets_{0};
};

template <class T>
RaggedView<T> view(Ragged<T>& ragged) {
  return {view(ragged.values_), view(ragged.offsets_)};
}

template <class T>
RaggedView<const T> view(const Ragged<T>& ragged) {
  return {view(ragged.values()), view(ragged.offsets())};
}

}  // namespace cohort
