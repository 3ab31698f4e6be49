#include "gpu/checks.hpp"

template std::vector<cohort::detail::Observation> cohort::detail::observe_ops<float>(
    cohort::Serial&);

namespace cohort::test {

std::vector<detail::Observation> edges_on_serial() {
  Serial serial;
  return observe_edges(serial);
}

std::vector<detail::Observation> bf16_attention_on_serial() {
  Serial serial;
  return observe_bf16_attention(serial);
}

Outcome outcome_on_serial(const ModelConfig& config, Index longest) {
  Serial serial;
  return outcome_on(serial, config, longest);
}

Outcome rollout_on_serial(const ModelConfig& config) {
  Serial serial;
  return rollout_on(serial, config);
}

Training train_on_serial(const ModelConfig& config, Index steps) {
  Serial serial;
  return train_on(serial, config, steps);
}

}  // namespace cohort::test
