// An adapter's parameters at one moment, in host memory.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "cohort/lora/adapter.hpp"

namespace cohort {

/// It needs no backend, so another thread may use it while the adapter trains on.
struct AdapterSnapshot {
  LoraConfig config{};
  std::vector<float> parameters{};  ///< laid out as the adapter's
  Index version = 0;
  std::weak_ptr<const void> stamp{};  ///< expires when the adapter changes
};

template <Backend B>
AdapterSnapshot snapshot(B& backend, const Adapter<float>& adapter) {
  return {adapter.config(), download(backend, adapter.parameters()), adapter.version(),
          stamp_of(adapter)};
}

namespace detail {

inline LoraLayout layout_in(const ModelConfig& model, const AdapterSnapshot& adapter) {
  LoraLayout layout(model, adapter.config);
  require(layout.size == std::ssize(adapter.parameters), "the adapter has ",
          adapter.parameters.size(), " parameters, but on this model its config needs ",
          layout.size);
  return layout;
}

/// The same adapter for readers that know one rank, and scale by alpha / rank. Lower ranks are
/// padded with zeros, and a module's own scale goes into its B.
inline AdapterSnapshot with_one_scale(const ModelConfig& model, const AdapterSnapshot& adapter) {
  const LoraLayout from = layout_in(model, adapter);
  const Index rank = std::ranges::max(from.places, {}, &LoraPlace::rank).rank;
  const double scale = adapter.config.scale();
  const bool keeps_alpha = !adapter.config.rslora && rank == adapter.config.rank;
  const LoraConfig config{
      .rank = rank,
      .alpha = keeps_alpha ? adapter.config.alpha : scale * static_cast<double>(rank),
      .targets = adapter.config.targets};
  const LoraLayout to(model, config);
  std::vector<float> values(to.size);
  const auto put = [](MatrixView<float> into, MatrixView<const float> given, double factor) {
    for (Index row = 0; row < given.rows; ++row) {
      for (Index column = 0; column < given.columns; ++column) {
        into(row, column) = static_cast<float>(factor * given(row, column));
      }
    }
  };
  for (const LoraPlace& place : from.places) {
    for (Index expert = 0; place.opens_pair() && expert < place.site.matrices(); ++expert) {
      const auto [a, b] = from.pair(view(adapter.parameters), place.site, expert);
      const LoraPair<float> padded = to.pair(view(values), place.site, expert);
      put(padded.a, a, 1);
      put(padded.b, b, place.scale / scale);
    }
  }
  return {config, std::move(values), adapter.version, adapter.stamp};
}

}  // namespace detail
}  // namespace cohort
