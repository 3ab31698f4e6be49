#include "gpu/checks.hpp"

template std::vector<cohort::detail::Observation> cohort::detail::observe_ops<float>(
    cohort::Serial&);

namespace cohort::test {

/// It quantises weights and rounds keys and values as a GPU does. In fp32 it is Serial.
struct SerialInBf16 : Serial {
  static constexpr bool computes_in_bf16 = true;
  static constexpr bool reuses_activations = true;
};

std::vector<detail::Observation> edges_on_serial() {
  Serial serial;
  return observe_edges(serial);
}

std::vector<detail::Observation> bf16_attention_on_serial() {
  Serial serial;
  return observe_bf16_attention(serial);
}

Outcome outcome_on_serial(const ModelConfig& config, Index longest) {
  SerialInBf16 serial;
  return outcome_on(serial, config, longest);
}

Outcome rollout_on_serial(const ModelConfig& config) {
  SerialInBf16 serial;
  return rollout_on(serial, config);
}

Training train_on_serial(const ModelConfig& config, Index steps) {
  SerialInBf16 serial;
  return train_on(serial, config, steps);
}

}  // namespace cohort::test
