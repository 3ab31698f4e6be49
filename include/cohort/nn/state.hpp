// A layer's state, such as its keys and values, as a tree's pass and the sampler's cache hold it.
#pragma once

#include <map>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "cohort/core/matrix.hpp"
#include "cohort/model/config.hpp"
#include "cohort/ops/rows.hpp"

namespace cohort::detail {

/// Whether a model rounds its keys and values to 16 bits. One in double never does.
template <class T>
bool rounds_state(const ModelConfig& config) {
  return std::is_same_v<T, float> && config.mode != ModelMode::fp32;
}

/// What it rounds them to. f16 has three more bits, but only bf16 feeds a GPU's products.
template <class B>
using RoundedState = std::conditional_t<prefers_bf16<B>, bf16, f16>;

template <class T>
using NamedMatrices = std::map<std::string_view, Matrix<T>>;

/// In a tree's pass, a layer's state that later layers read, and the sum of their gradients.
template <class T>
struct SharedState {
  NamedMatrices<T> values;
  NamedMatrices<T> gradients;
};

/// One kind of state of every cached token. Only one of its matrices is used.
template <class T>
struct CachedState {
  Matrix<T> full;
  std::tuple<Matrix<bf16>, Matrix<f16>> halves;

  template <class B>
  Matrix<RoundedState<B>>& rounded() {
    return std::get<Matrix<RoundedState<B>>>(halves);
  }

  Index columns() const {
    return full.columns() + std::get<0>(halves).columns() + std::get<1>(halves).columns();
  }

  template <Backend B>
  Matrix<T> read(B& backend, View<const Index> slots) const {
    Matrix<T> out(backend, slots.size(), columns());
    const auto& rounded = std::get<Matrix<RoundedState<B>>>(halves);
    if (rounded.empty()) {
      run(backend, ops::GatherRows<T>{full.view(), slots, out.view()});
    } else {
      run(backend, ops::GatherRows<T, RoundedState<B>>{rounded.view(), slots, out.view()});
    }
    return out;
  }
};

template <class T>
using LayerCache = std::map<std::string_view, CachedState<T>>;

}  // namespace cohort::detail
