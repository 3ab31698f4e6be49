// Project with integer weights, in two passes. The first takes a few rows at a time from the norm
// or the activation through each adapter's A and to integers, without leaving the cache.
#pragma once

#include <algorithm>
#include <variant>
#include <vector>

#include "cohort/backend/cpu/integer_matmul.hpp"
#include "cohort/ops/project.hpp"

namespace cohort::detail {

/// These rows of the input, after any norm or activation.
inline MatrixView<const float> input_rows(const KernelTable& kernels,
                                          const ops::LinearInput<float>& input, Share rows,
                                          Scratch& scratch) {
  const MatrixView<const float> x = input.x.slice_rows(rows.first, rows.size());
  if (input.norm.empty() && input.up.empty()) {
    return x;
  }
  const MatrixView<float> out = scratch.matrix(2, x.rows, x.columns);
  for (Index row = 0; row < x.rows; ++row) {
    if (input.up.empty()) {
      kernels.rms_norm(x.row(row), input.norm.data(), x.columns, input.epsilon, out.row(row));
    } else {
      kernels.swiglu(input.activation, x.row(row), input.up.row(rows.first + row), x.columns,
                     out.row(row));
    }
  }
  return out;
}

template <int kBits>
void project_integers(Tuned tuned, const ops::Project<float>& op) {
  constexpr Index kRowsAtOnce = 12;
  const MatrixView<const float> all = op.input.x;
  std::vector<std::vector<ops::LoraSegment<float>>> terms(op.maps.size());
  std::vector<IntegerMap<kBits>> maps;
  for (const ops::LinearMap<float>& map : op.maps) {
    std::vector<ops::LoraSegment<float>>& own = terms[maps.size()];
    for (const ops::LoraBranch<float>& branch : map.branches) {
      own.push_back({branch.inner, branch.b, map.out.slice_rows(branch.first, branch.inner.rows)});
    }
    const auto& weights = std::get<WeightView<Integers<kBits>>>(map.weights);
    maps.push_back({{all, weights, map.out, map.arithmetic, own}, map.bias, map.addend});
  }

  const IntegerRows<kBits> left(tuned, all.rows, all.columns);
  left.share_rows(32 * std::ssize(maps), [&](Share mine, Scratch& scratch) {
    const Index parts = divide_up(mine.size(), kRowsAtOnce);
    for (Index part = 0; part < parts; ++part) {
      const Share cut(mine.size(), parts, part);
      const Share rows(mine.first + cut.first, mine.first + cut.end);
      const MatrixView<const float> x = input_rows(tuned.kernels, op.input, rows, scratch);
      for (Index row = 0; row < x.rows; ++row) {
        left.set_row(rows.first + row, x.row(row));
      }
      for (const ops::LinearMap<float>& map : op.maps) {
        for (const auto& [first, a, b, scale, inner] : map.branches) {
          if (const Share own = rows.within(first, inner.rows); own.size() > 0) {
            multiply_down(tuned.kernels,
                          {x.slice_rows(first + own.first - rows.first, own.size()), a,
                           inner.slice_rows(own.first, own.size()), scale},
                          {0, own.size()}, scratch);
          }
        }
      }
    }
  });
  multiply_maps<kBits>(tuned, left, maps);
}

/// For an op that `is_tuned`.
inline void run_tuned(Tuned tuned, const ops::Project<float>& op) {
  const auto project = [&]<class W>(const WeightView<W>&) {
    if constexpr (kIsInteger<W>) {
      project_integers<W::kWeightBits>(tuned, op);
    }
  };
  std::visit(project, op.maps[0].weights);
}

}  // namespace cohort::detail
