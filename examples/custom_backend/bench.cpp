// Times cohort's training step on the backend and on Serial, with a small model of random weights.
#include <benchmark/benchmark.h>

#include "cohort/backend/serial.hpp"
#include "cohort/model/random.hpp"
#include "open_mp.hpp"
#include "step.hpp"

namespace {

template <cohort::Backend B>
void step(benchmark::State& state) {
  B backend;
  const cohort::LayerSpec layer{cohort::AttentionSpec{.heads = 3, .key_heads = 1, .head_size = 32},
                                cohort::GatedMlpSpec{.intermediate = 256}};
  const auto model = cohort::random_model(
      backend, {.vocabulary = 1024, .hidden = 96, .layers = std::vector(2, layer), .context = 128});
  cohort::bench::Step step(backend, model);
  while (state.KeepRunning()) {
    if (!step().optimizer.applied) {
      state.SkipWithError("the step made no update");
    }
  }
}

BENCHMARK_TEMPLATE(step, OpenMp)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK_TEMPLATE(step, cohort::Serial)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
