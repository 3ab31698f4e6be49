// A tensor as the SDK sends it: dense or sparse, in JSON or protobuf.
#pragma once

#include <cstring>

#include "service/common.hpp"

namespace cohort::server {
namespace wire {
class Tensor;
}

struct WireTensor {
  std::string what{};  ///< names it in errors
  std::vector<double> values{};
  std::vector<Index> shape{};
  std::vector<Index> row_offsets{};  ///< none if it is dense
  std::vector<Index> value_columns{};

  /// These check that the parts agree, and that the values are finite.
  static WireTensor read(const Json&, const std::string& what);
  static WireTensor read(const wire::Tensor&, const std::string& what);

  bool sparse() const { return !row_offsets.empty(); }
  Index columns() const { return shape.size() == 2 ? shape[1] : 1; }

  /// Every cell, with 0 where a sparse tensor has none.
  std::vector<float> dense() const;

  /// The same for token ids, of which none may be below `least`.
  std::vector<Token> dense_tokens(Token least) const;

  /// Only the values that are there.
  std::vector<Token> tokens(Token least) const;
};

/// The first `kept` columns of a matrix.
template <class T>
std::vector<T> first_columns(const std::vector<T>& cells, Index columns, Index kept) {
  std::vector<T> result;
  for (auto row = cells.begin(); row != cells.end(); row += columns) {
    result.insert(result.end(), row, row + kept);
  }
  return result;
}

/// The values' bytes, each as a `T`.
template <class T, class Range, class Projection = std::identity>
std::string pack(const Range& values, Projection project = {}) {
  std::string bytes;
  for (const auto& value : values) {
    const auto item = static_cast<T>(std::invoke(project, value));
    bytes.append(reinterpret_cast<const char*>(&item), sizeof(T));
  }
  return bytes;
}

template <class T>
std::vector<T> unpack(std::string_view bytes, std::string_view what) {
  require(bytes.size() % sizeof(T) == 0, what, ": ", bytes.size(), " bytes are no whole number of ",
          sizeof(T), "-byte values");
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) {
    std::memcpy(static_cast<void*>(values.data()), bytes.data(), bytes.size());
  }
  return values;
}

}  // namespace cohort::server
