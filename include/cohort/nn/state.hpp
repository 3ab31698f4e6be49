// A layer's state, such as its keys and values, as a tree's pass and the sampler's cache hold it.
#pragma once

#include <map>
#include <string_view>
#include <type_traits>

#include "cohort/core/matrix.hpp"
#include "cohort/model/config.hpp"
#include "cohort/ops/rows.hpp"

namespace cohort::detail {

/// Whether attention may take bf16 keys and values. It does so in every mode but fp32.
template <class B, class T>
inline constexpr bool kMayRoundState = prefers_bf16<B>&& std::is_same_v<T, float>;

template <class B, class T>
bool rounds_state(const ModelConfig& config) {
  return kMayRoundState<B, T> && config.mode != ModelMode::fp32;
}

template <class T>
using NamedMatrices = std::map<std::string_view, Matrix<T>>;

/// In a tree's pass, a layer's state that later layers read, and the sum of their gradients.
template <class T>
struct SharedState {
  NamedMatrices<T> values;
  NamedMatrices<T> gradients;
};

/// One kind of state of every cached token. One of the two matrices is empty.
template <class T>
struct CachedState {
  Matrix<T> full;
  Matrix<bf16> rounded;

  Index columns() const { return full.columns() + rounded.columns(); }

  template <Backend B>
  Matrix<T> read(B& backend, View<const Index> slots) const {
    Matrix<T> out(backend, slots.size(), columns());
    if (rounded.empty()) {
      run(backend, ops::GatherRows<T>{full.view(), slots, out.view()});
    } else {
      run(backend, ops::WidenRows<T>{rounded.view(), slots, out.view()});
    }
    return out;
  }
};

template <class T>
using LayerCache = std::map<std::string_view, CachedState<T>>;

}  // namespace cohort::detail
