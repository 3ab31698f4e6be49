// The rows of the head: what is asked of them, and what it finds.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cohort/core/parcel.hpp"
#include "cohort/nn/linear.hpp"
#include "cohort/ops/softmax.hpp"

namespace cohort::detail {

/// The one rule of sampler and trainer: logits are divided by the temperature, and temperature 0,
/// which is greedy, reports the log-probs of temperature 1.
template <class T>
T inverse_temperature(std::string_view what, double temperature) {
  check_temperature(what, temperature);
  return temperature == 0 ? 1 : static_cast<T>(1 / temperature);
}

/// The rows of the head, on the host.
template <class T>
struct HeadPlan {
  std::vector<Index> sources;  // the row of hidden states that each one reads
  std::vector<T> inverse_temperatures;
  std::vector<AdapterRows<T>> adapters;

  Index rows() const { return std::ssize(sources); }

  const Adapter<T>* adapter_of(Index row) const {
    for (const AdapterRows<T>& range : adapters) {
      if (row >= range.first && row < range.first + range.rows) {
        return range.adapter;
      }
    }
    return nullptr;
  }

  void add(const Adapter<T>* adapter, Index source, T inverse_temperature) {
    add_adapter_rows(adapters, adapter, rows(), 1);
    sources.push_back(source);
    inverse_temperatures.push_back(inverse_temperature);
  }

  void repeat_last_row() {
    repeat_adapter_row(adapters, rows());
    sources.push_back(sources.back());
    inverse_temperatures.push_back(inverse_temperatures.back());
  }
};

/// A plan in the backend's memory, with the token that each row's source was computed from.
template <class T>
struct HeadRows {
  View<const Index> sources;
  View<const T> inverse_temperatures;
  View<const Token> tokens;
  Buffer<std::byte> memory;

  HeadRows() = default;

  template <Backend B>
  HeadRows(B& backend, const HeadPlan<T>& plan, const std::vector<Token>& inputs = {}) {
    Parcel parcel;
    add_to(parcel, plan, inputs);
    memory = parcel.send(backend);
  }

  /// The views hold once the parcel is sent.
  void add_to(Parcel& parcel, const HeadPlan<T>& plan, const std::vector<Token>& inputs) {
    parcel.add(plan.sources, sources);
    parcel.add(plan.inverse_temperatures, inverse_temperatures);
    parcel.add(inputs, tokens);
  }
};

/// What the head works out for a row.
template <class T>
struct Prediction {
  Token target;
  T inverse_temperature;
  T logprob;
  ops::SoftmaxRow<T> softmax;
};

/// Puts each row's results side by side, for one copy to the host.
template <class T>
struct CollectPredictions {
  static constexpr const char* name = "CollectPredictions";
  View<const Token> targets;
  View<const T> inverse_temperatures;
  View<const T> logprobs;
  View<const ops::SoftmaxRow<T>> softmax;
  View<Prediction<T>> out;

  void check() const { check_size(name, "out", out, targets.size()); }
  Index size() const { return out.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    out[i] = {targets[i], inverse_temperatures[i], logprobs[i], softmax[i]};
  }
};

/// Those rows of a head that need not be computed.
template <class T>
struct KnownPredictions {
  std::vector<std::optional<Prediction<T>>> rows;
  Matrix<T> jacobians;  // a row for every row, or empty where they are not wanted
};

/// Whether one vector can stand for an adapter's row in backward (head_jacobian.hpp).
template <class T>
bool has_plain_head(const AdapterRows<T>& range) {
  return !layout_of(*range.adapter).adapts_head();
}

}  // namespace cohort::detail
