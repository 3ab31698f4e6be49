// A LoRA adapter (Hu et al., 2021): y = x·Wᵀ + scale · x·A·B, over a frozen W.
#pragma once

#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "cohort/core/random.hpp"
#include "cohort/lora/config.hpp"
#include "cohort/model/model.hpp"
#include "cohort/ops/elementwise.hpp"

namespace cohort {

/// The trainable parameters, flat in a backend's memory, with their gradient. A sampler or a pass
/// points to the adapter that it uses, which must stay where it is until they are done.
template <class T = float>
class Adapter {
 public:
  /// A is uniform within ±1/√inputs, as in PEFT, and B is zero, so the model starts unchanged.
  template <Backend B>
  Adapter(B& backend, const Model<T>& model, LoraConfig config)
      : config_(std::move(config)),
        layout_(model.config(), config_),
        base_(detail::base_of(model.config())) {
    std::vector<T> values(static_cast<std::size_t>(layout_.size));
    for (const detail::LoraPlace& place : layout_.places) {
      const RandomStream stream = RandomStream(config_.seed).fork(place.site.index);
      const double reach = 1 / std::sqrt(static_cast<double>(place.site.inputs));
      const Index each = place.site.inputs * place.rank;
      for (Index i = 0; place.opens_pair() && i < place.site.matrices() * each; ++i) {
        values[place.offset + i / each * place.pair_size() + i % each] =
            static_cast<float>(reach * (2 * stream.uniform(i) - 1));
      }
    }
    parameters_ = upload(backend, values);
  }

  /// A snapshot: the same parameters and version, and no gradient.
  template <Backend B>
  Adapter(B& backend, const Adapter& other)
      : config_(other.config_),
        layout_(other.layout_),
        base_(other.base_),
        parameters_(backend, other.parameters_.size()),
        version_(other.version_) {
    cohort::copy(backend, view(parameters_), other.parameters(), Direction::within_backend);
  }

  const LoraConfig& config() const { return config_; }
  const BaseRecord& base() const { return base_; }
  View<const T> parameters() const { return view(parameters_); }

  /// The parameters, to write to at once. Whatever was computed from the old ones is given up.
  View<T> edit_parameters() {
    stamp_ = std::make_shared<char>();
    return view(parameters_);
  }

  /// Laid out as the parameters. Backward passes add to it; it is empty until the first does.
  View<const T> gradient() const { return view(gradient_); }

  /// The gradient, made of zeros if there is none.
  template <Backend B>
  View<T> edit_gradient(B& backend) {
    if (gradient_.empty()) {
      gradient_ = Buffer<T>(backend, parameters_.size());
      run(backend, ops::Fill<T>{view(gradient_), 0});
    }
    return view(gradient_);
  }

  void clear_gradient() { gradient_ = {}; }

  /// How many optimiser steps it has taken. Completions record it.
  Index version() const { return version_; }
  void set_version(Index version) { version_ = version; }

  /// For the library's own use. A stamp expires when the parameters change or the adapter ends.
  friend const detail::LoraLayout& layout_of(const Adapter& adapter) { return adapter.layout_; }
  friend std::weak_ptr<const void> stamp_of(const Adapter& adapter) { return adapter.stamp_; }

  /// The same for as long as the parameters have one layout in one place, and never another's.
  friend std::shared_ptr<const void> identity_of(const Adapter& adapter) {
    return adapter.identity_;
  }

 private:
  LoraConfig config_;
  detail::LoraLayout layout_;
  BaseRecord base_;
  Buffer<T> parameters_;
  Buffer<T> gradient_;
  Index version_ = 0;
  std::shared_ptr<const void> stamp_ = std::make_shared<char>();
  std::shared_ptr<const void> identity_ = std::make_shared<char>();
};

template <Backend B, class T>
Adapter<T> make_lora(B& backend, const Model<T>& model, LoraConfig config = {}) {
  return {backend, model, std::move(config)};
}

}  // namespace cohort
