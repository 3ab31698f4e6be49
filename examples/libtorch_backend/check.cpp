// Runs the conformance kit on the backend, and shows where the time of a small training step goes.
#include <cstdio>

#include "cohort/backend/conformance.hpp"
#include "cohort/backend/profiled.hpp"
#include "cohort/model/random.hpp"
#include "step.hpp"
#include "torch_backend.hpp"

int main() try {
  cohort::Profiled<TorchBackend> backend;
  const cohort::LayerSpec layer{cohort::AttentionSpec{.heads = 3, .key_heads = 1, .head_size = 64},
                                cohort::GatedMlpSpec{.intermediate = 512}};
  const auto model = cohort::random_model(
      backend,
      {.vocabulary = 4096, .hidden = 192, .layers = std::vector(2, layer), .context = 128});
  backend.take_profile();  // of loading
  const bool learnt = cohort::bench::Step(backend, model)().optimizer.applied;
  std::puts(backend.take_profile().summary().c_str());

  const cohort::ConformanceReport report = cohort::check_conformance(backend);
  std::puts(report.summary().c_str());
  return learnt && report.passed() ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
