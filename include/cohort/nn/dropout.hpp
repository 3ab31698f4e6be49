// Applies the mask of a `LoraDropout`. The same op serves forward and backward.
#pragma once

#include <cstdint>

#include "cohort/core/number.hpp"
#include "cohort/core/random.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::detail {

/// to = mask · from / (1 − rate), plus what `to` held if `accumulate`.
template <class T>
struct DropInputs {
  static constexpr const char* name = "DropInputs";
  static constexpr Index kColumns = 64;  // of one task

  MatrixView<const T> from;
  MatrixView<T> to;
  View<const RandomStream> streams;  // one for each row
  double rate;
  Index site;
  Index first_column;  // a rank may hold only some of a layer's inputs
  bool accumulate;

  void check() const {
    check_rows(name, "from", from, streams.size(), from.columns);
    check_rows(name, "to", to, from.rows, from.columns);
  }

  Index size() const { return from.rows * divide_up(from.columns, kColumns); }

  COHORT_HOST_DEVICE void operator()(Index task) const {
    const Index tasks = divide_up(from.columns, kColumns);
    const Index row = task / tasks;
    const Index first = task % tasks * kColumns;
    const Index end = first + kColumns < from.columns ? first + kColumns : from.columns;
    const RandomStream stream = streams[row].fork(site);
    const auto lowest_kept = static_cast<std::uint64_t>(rate * 0x1p64);
    const auto factor = static_cast<T>(1 / (1 - rate));
    const T* const in = from.row(row);
    T* const out = to.row(row);
    for (Index i = first; i < end; ++i) {
      const T kept = stream.bits(first_column + i) >= lowest_kept ? factor : T(0);
      out[i] = multiply_add(in[i], kept, accumulate ? out[i] : T(0));
    }
  }
};

}  // namespace cohort::detail
