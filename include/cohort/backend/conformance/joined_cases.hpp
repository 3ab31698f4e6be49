// The conformance kit's cases for the ops that stand for several others.
#pragma once

#include <vector>

#include "cohort/backend/conformance/rig.hpp"
#include "cohort/ops/pages.hpp"
#include "cohort/ops/prepare_heads.hpp"
#include "cohort/ops/project.hpp"

namespace cohort::detail {

/// Maps in two formats, each kind of input, and adapters with gaps between their rows.
template <class B, class T>
void project_cases(Rig<B, T>& rig, Index adapters, Index inputs) {
  rig.begin(adapters, " adapters, ", inputs, " inputs");
  const Index rows = 3 * adapters + 1;
  const auto dense = [&] { return as_matrix(rig.vector(rows * inputs), inputs); };
  const ops::LinearInput<T> kinds[] = {
      {.x = rig.matrix(rows, inputs), .norm = rig.vector(inputs), .epsilon = T(1e-2)},
      {.x = dense(), .up = dense(), .activation = ops::Activation::gelu_tanh}};
  for (const ops::LinearInput<T>& input : kinds) {
    std::vector<ops::LinearMap<T>> maps{
        {.weights = rig.template weights<bf16>(35, inputs), .out = rig.matrix(rows, 35)},
        {.weights = rig.template weights<bf16>(4, inputs), .out = rig.matrix(rows, 4)},
        {.weights = rig.template weights<bf16>(9, inputs), .out = rig.matrix(rows, 9)},
        {.weights = rig.template weights<f16>(7, inputs), .out = rig.matrix(rows, 7)}};
    maps[0].bias = rig.vector(35);
    maps[0].addend = rig.matrix(rows, 35);
    std::vector<std::vector<ops::LoraBranch<T>>> branches(maps.size());
    for (std::size_t map = 0; map < maps.size(); ++map) {
      for (Index i = 0; i < adapters; ++i) {
        const Index rank = 1 + (17 + 5 * i + static_cast<Index>(map)) % 20;
        branches[map].push_back({3 * i + 1, rig.matrix(inputs, rank),
                                 rig.matrix(rank, maps[map].out.columns), T(0.5),
                                 rig.matrix(2 + i % 2, rank)});
      }
      maps[map].branches = branches[map];
    }
    rig.run(ops::Project<T>{input, maps});
    for (const ops::LinearMap<T>& map : maps) {
      rig.record(input.up.empty() ? "out, after a norm" : "out, after a gate", map.out);
      rig.record("inner", map.branches.back().inner);
    }
  }
}

template <class K, class B, class T>
void prepare_heads_cases(Rig<B, T>& rig, Index head_size, Index rotated) {
  rig.begin("head size ", head_size, ", of which ", rotated, " turn");
  const std::vector<Index> slots{4, 0, 2};
  const auto heads = [&](Index rows, Index count) {
    return as_matrix(rig.vector(rows * count * head_size), count * head_size);
  };
  const MatrixView<T> keys = heads(3, 2);
  const MatrixView<T> values = heads(3, 2);
  const auto rounded = as_matrix(rig.place(std::vector<K>(5 * values.columns)), values.columns);
  const ops::Heads<T, K> kinds[] = {
      {heads(3, 4), rig.vector(head_size), T(1e-2), rig.matrix(3, rotated), heads(3, 4)},
      {.x = keys, .rotations = rig.matrix(3, rotated), .out = keys, .cache = heads(5, 2)},
      {.x = values, .out = values, .rounded_cache = rounded}};
  const View<const Index> placed = rig.place(slots);
  rig.run(ops::PrepareHeads<T, K>{kinds, head_size, placed});
  rig.record("out, after a norm", kinds[0].out);
  rig.record("out, in place", keys);
  rig.record("cache", kinds[1].cache);
  rig.run(ops::GatherRows<T, K>{rounded, placed, keys});
  rig.record("out, from a rounded cache", keys);
}

/// Two matrices side by side in pages of two rows, of which one is missing.
template <class B, class T>
void page_cases(Rig<B, T>& rig, Index columns) {
  rig.begin(columns, " columns");
  const Index width = columns + 2;
  const View<T> first = rig.vector(2 * width);
  const View<T> last = rig.vector(2 * width);
  ops::PagePlaces<T> places{rig.place(std::vector<T*>{first.data(), nullptr, last.data()}), 2,
                            width, rig.place(std::vector<Index>{5, -1, 0, 3})};
  std::vector<ops::PageWrite<T>> writes{{places, rig.matrix(4, 1)}};
  places.first = 1;
  writes.push_back({places, rig.matrix(4, columns)});
  rig.run(ops::WritePages<T>{writes});
  rig.record("the first page", first);
  rig.record("the last page", last);
  const ops::ReadPages<T> read{places, rig.matrix(4, columns)};
  rig.run(read);
  rig.record("to", read.to);
}

}  // namespace cohort::detail
