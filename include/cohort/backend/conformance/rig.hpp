// Gives a conformance case seeded inputs in a backend's memory, and records what its op wrote.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cohort/core/buffer.hpp"
#include "cohort/core/in_place.hpp"
#include "cohort/core/random.hpp"
#include "cohort/ops/weights.hpp"

namespace cohort::detail {

/// One output of one op.
struct Observation {
  std::string op;
  std::string setting;
  std::string output;
  std::vector<double> values;
  std::string error;  // what the op threw, if it did

  bool operator==(const Observation&) const = default;
};

template <Backend B, class T>
class Rig {
 public:
  std::vector<Observation> observations;
  Index gap = 3;  ///< between the rows of a matrix

  explicit Rig(B& backend) : backend_(backend) {}

  /// Starts a case, whose inputs depend only on its setting.
  template <class... Parts>
  void begin(const Parts&... setting) {
    setting_ = concat(setting...);
    memory_.clear();
    drawn_ = 0;
  }

  template <class U>
  View<U> place(const std::vector<U>& values) {
    auto buffer = std::make_shared<Buffer<U>>(upload(backend_, values));
    memory_.push_back(buffer);
    return view(*buffer);
  }

  /// Uniform in [low, high).
  std::vector<T> draw(Index count, double low = -1, double high = 1) {
    std::vector<T> values(count);
    for (T& value : values) {
      value = static_cast<T>(low + (high - low) * RandomStream().uniform(drawn_++));
    }
    return values;
  }

  View<T> vector(Index size, double low = -1, double high = 1) {
    return place(draw(size, low, high));
  }

  /// Its rows have a gap between them, which an op must leave alone.
  MatrixView<T> matrix(Index rows, Index columns, double reach = 1) {
    return as_matrix(vector(rows * (columns + gap), -reach, reach), columns + gap)
        .slice_columns(0, columns);
  }

  /// The same, with NaNs where row −1 would be.
  template <class U = T>
  MatrixView<U> matrix_after_nans(Index rows, Index columns, double reach = 1) {
    const Index stride = columns + gap;
    std::vector<T> values = draw(rows * stride, -reach, reach);
    values.insert(values.begin(), stride, std::numeric_limits<T>::quiet_NaN());
    std::vector<U> converted(values.size());
    std::ranges::transform(values, converted.begin(), [](T value) {
      if constexpr (std::is_same_v<U, T>) {
        return value;
      } else {
        return U::nearest(value);
      }
    });
    return as_matrix(place(converted), stride).slice_rows(1, rows).slice_columns(0, columns);
  }

  template <class W>
  WeightView<W> weights(Index rows, Index columns) {
    if constexpr (PlainFormat<W>) {
      std::vector<W> values;
      for (const T value : draw(rows * columns)) {
        values.push_back(nearest<W>(static_cast<float>(value)));
      }
      return pack(values, columns, packing_of<B, W>());
    } else {
      return WeightView<W>::encode(draw(rows * columns), columns, *this);
    }
  }

  template <class F>
  static void each_row(Index rows, const F& f) {
    InPlace().for_each(rows, f);
  }

  template <class W>
  WeightView<W> pack(const std::vector<W>& values, Index columns, Packing packing) {
    const Index rows = std::ssize(values) / columns;
    const View<W> packed =
        place(std::vector<W>(packing.padded_rows(rows) * packing.padded_columns(columns)));
    run(ops::Pack<W>{as_matrix(place(values), columns), packing, packed});
    return {packed.data(), rows, columns, packing};
  }

  template <class Op>
  void run(const Op& op) {
    op_ = Op::name;
    try {
      cohort::run(backend_, op);
    } catch (const std::exception& error) {
      error_ = concat(Op::name, " threw: ", error.what());
    }
  }

  /// Records an output of the last op. A struct of T counts as its members.
  template <class U>
  void record(const char* output, View<U> values) {
    const auto host = download(backend_, values);
    using Number = std::conditional_t<std::is_arithmetic_v<U>, std::remove_const_t<U>, T>;
    std::vector<Number> numbers(host.size() * sizeof(U) / sizeof(Number));
    if (!host.empty()) {
      std::memcpy(numbers.data(), host.data(), host.size() * sizeof(U));
    }
    observations.push_back(
        {op_, setting_, output, {numbers.begin(), numbers.end()}, std::exchange(error_, "")});
  }

  template <class U>
  void record(const char* output, MatrixView<U> matrix) {
    record(output, View<U>(matrix.data, matrix.rows * matrix.row_stride));
  }

 private:
  B& backend_;
  std::vector<std::shared_ptr<void>> memory_;
  std::string op_;
  std::string setting_;
  std::string error_;
  std::uint64_t drawn_ = 0;
};

}  // namespace cohort::detail
