// Times the step workloads on SmolLM2-135M. COHORT_THREADS sets the threads; the default is all.
#include "step.hpp"

#include <benchmark/benchmark.h>

#include <string>

#include "cohort/backend/cpu.hpp"
#include "cohort/io/model.hpp"

namespace {

void step(benchmark::State& state, cohort::bench::StepShape shape) {
  cohort::Cpu cpu({.threads = std::stoi(cohort::detail::environment({"COHORT_THREADS"}, "0"))});
  const auto model = cohort::load_model(cpu, "HuggingFaceTB/SmolLM2-135M-Instruct");
  cohort::bench::Step step(cpu, model, shape);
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
