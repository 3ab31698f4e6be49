// The conformance kit's cases for routing, and for the products of groups of rows.
#pragma once

#include <cmath>
#include <vector>

#include "cohort/backend/conformance/rig.hpp"
#include "cohort/ops/grouped.hpp"
#include "cohort/ops/routing.hpp"

namespace cohort::detail {

/// The logits have many ties, and the first and the last expert have no group.
template <class B, class T>
void routing_cases(Rig<B, T>& rig, Index rows, Index experts, Index each, bool normalised) {
  rig.begin(rows, " rows, ", each, " of ", experts, " experts");
  std::vector<T> logits = rig.draw(rows * experts, -3, 3);
  for (T& logit : logits) {
    logit = std::round(logit);
  }
  const auto indices = [&](Index count) { return rig.place(std::vector<Index>(count)); };
  const View<Index> chosen = indices(rows * each);
  const ops::RouterInput<T> in{as_matrix(rig.place(logits), experts), as_matrix(chosen, each),
                               normalised ? rig.vector(experts) : View<T>(), normalised};
  rig.run(ops::ChooseExperts<T>{in.logits, in.chosen});
  rig.record("chosen", chosen);
  const MatrixView<T> weights = rig.matrix(rows, each);
  rig.run(ops::WeighExperts<T>{in, weights});
  rig.record("chosen", chosen);
  rig.record("weights", weights);
  const MatrixView<T> d_logits = rig.matrix(rows, experts);
  rig.run(ops::WeighExpertsBackward<T>{in, rig.matrix(rows, each), d_logits});
  rig.record("d_logits", d_logits);

  const auto groups = [&] { return rig.place(std::vector<ops::RowGroup>(experts - 2)); };
  const auto record = [&](const char* name, View<ops::RowGroup> list) {
    rig.record(name, View<Index>(&list.data()->first, 2 * list.size()));
  };
  const ops::SortPairs sort{chosen,
                            1,
                            groups(),
                            indices(chosen.size()),
                            indices(chosen.size()),
                            indices(chosen.size()),
                            indices(rows + 1)};
  rig.run(sort);
  record("groups", sort.groups);
  rig.record("pairs", sort.pairs);
  rig.record("tokens", sort.tokens);
  rig.record("places", sort.places);
  rig.record("offsets", sort.offsets);
  const ops::NarrowGroups narrow{sort.groups, sort.tokens, {rows / 3, rows / 2}, groups()};
  rig.run(narrow);
  record("out", narrow.out);
}

/// One group is empty, and there are rows before, between and after them.
template <class B, class T>
View<const ops::RowGroup> any_groups(Rig<B, T>& rig, Index largest) {
  return rig.place(std::vector<ops::RowGroup>{{17, 1}, {18, 0}, {20, largest}, {20 + largest, 3}});
}

template <class W, class B, class T>
void grouped_matmul_cases(Rig<B, T>& rig, const char* format, Index largest) {
  for (const bool backward : {false, true}) {
    rig.begin(format, " weights, a group of ", largest, " rows",
              backward ? ", rounded to bf16" : "");
    std::vector<WeightView<W>> weights;
    while (weights.size() < 4) {
      weights.push_back(rig.template weights<W>(70, 38));
    }
    const ops::GroupedMatmul<T, W> op{any_groups(rig, largest),
                                      rig.place(weights),
                                      rig.matrix(largest + 25, backward ? 70 : 38),
                                      rig.matrix(largest + 25, backward ? 38 : 70),
                                      backward ? ops::Arithmetic::bf16 : ops::Arithmetic::full,
                                      backward};
    rig.run(op);
    rig.record("out", op.out);
  }
}

template <class B, class T>
void grouped_gemm_cases(Rig<B, T>& rig, Index largest, Index inputs, Index outputs) {
  rig.begin("a group of ", largest, " rows, and matrices of ", inputs, " x ", outputs);
  const View<const ops::RowGroup> groups = any_groups(rig, largest);
  const MatrixView<T> all = rig.matrix(4 * inputs, outputs);
  const ops::MatrixStack<const T> b{all.slice_rows(0, inputs), inputs * all.row_stride};
  const MatrixView<T> a = rig.matrix(largest + 25, inputs);
  const MatrixView<T> out = rig.matrix(a.rows, outputs);
  rig.run(ops::GroupedGemm<T>{groups, a, b, out});
  rig.record("out", out);
  rig.run(ops::GroupedGemm<T>{groups, out, b.transposed(), a, true});
  rig.record("out, accumulated", a);
  rig.run(ops::GroupedGemmBackward<T>{groups, a, out, {all.slice_rows(0, inputs), b.stride}});
  rig.record("d_b", all);
}

}  // namespace cohort::detail
