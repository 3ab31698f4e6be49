// Times the step workloads on SmolLM2-135M. COHORT_THREADS sets the threads; the default is all.
// COHORT_MEMORY_MB sets the memory budget; with 0 there is none, and no activations are reused.
#include "step.hpp"

#include <benchmark/benchmark.h>

#include <string>

#include "cohort/backend/cpu.hpp"
#include "cohort/io/model.hpp"

namespace {

void step(benchmark::State& state, cohort::bench::StepShape shape) {
  cohort::Cpu cpu({.threads = std::stoi(cohort::detail::environment({"COHORT_THREADS"}, "0"))});
  const auto model = cohort::load_model(cpu, "HuggingFaceTB/SmolLM2-135M-Instruct");
  const cohort::Index megabytes = std::stoi(cohort::detail::environment(
      {"COHORT_MEMORY_MB"}, std::to_string(cohort::bench::kShortMegabytes)));
  cohort::bench::Step step(cpu, model, within(megabytes, model.config(), shape));
  if (step(false).logprob_gap_max != 0) {
    state.SkipWithError("sampler and trainer disagree");
  }
  step();  // warm-up
  double sampling = 0;
  while (state.KeepRunning()) {
    const cohort::UpdateStats stats = step();
    if (!stats.optimizer.applied || stats.logprob_gap_max != 0) {
      state.SkipWithError("the step made no update, or sampler and trainer disagree");
    }
    sampling += step.sampling_seconds;
  }
  state.counters["sampling_seconds"] = {sampling, benchmark::Counter::kAvgIterations};
  state.SetLabel(std::string(name_of(cpu.instruction_set())));
}

BENCHMARK_CAPTURE(step, short, {.prompt_tokens = 64})
    ->Name("step-short")
    ->Iterations(1)
    ->UseRealTime()
    ->Unit(benchmark::kSecond);

}  // namespace
