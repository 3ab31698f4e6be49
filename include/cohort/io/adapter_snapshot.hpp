// An adapter's parameters at one moment, in host memory.
#pragma once

#include <memory>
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

/// The same adapter for readers that always scale by alpha / rank.
inline LoraConfig without_rslora(LoraConfig config) {
  config.alpha = config.rslora ? config.scale() * static_cast<double>(config.rank) : config.alpha;
  config.rslora = false;
  return config;
}

}  // namespace detail
}  // namespace cohort
