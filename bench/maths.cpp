// The `maths` workloads, on every available core. peers/maths.py runs them beside verl's.
#include <benchmark/benchmark.h>

#include <cstdint>
#include <vector>

#include "cohort/advantage/baselines.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/advantage/returns.hpp"
#include "cohort/backend/cpu.hpp"
#include "cohort/core/random.hpp"
#include "cohort/loss/clipped.hpp"

namespace {

using namespace cohort;

constexpr Index kRows = 4096;
constexpr Index kGroupSize = 8;
constexpr Index kLongest = 2048;

struct Workload {
  Cpu cpu;
  std::vector<Index> offsets{0};
  std::vector<Index> groups;
  std::vector<float> rewards;
  std::vector<std::uint8_t> mask;
  std::vector<float> token_rewards;
  std::vector<float> values;
  std::vector<float> sampled;
  std::vector<float> current;
  std::vector<float> advantages;

  Workload() {
    std::uint64_t draws = 0;
    const auto uniform = [&] { return static_cast<float>(RandomStream(1).uniform(draws++)); };
    for (Index row = 0; row < kRows; ++row) {
      const Index length = 1 + row * 1237 % kLongest;  // each length twice, well mixed
      offsets.push_back(offsets.back() + length);
      groups.push_back(row / kGroupSize);
      rewards.push_back(uniform());
      for (Index t = 0; t < length; ++t) {
        mask.push_back(1);
        token_rewards.push_back(t + 1 == length ? rewards.back() : 0);
        values.push_back(uniform());
        sampled.push_back(-1 - uniform());
        current.push_back(sampled.back() + 0.6F * (uniform() - 0.5F));
        advantages.push_back(2 * rewards.back() - 1);
      }
    }
  }

  BatchView<float> batch() const {
    return {.layout = {view(offsets), view(mask)},
            .token_rewards = view(token_rewards),
            .logprobs = view(sampled),
            .values = view(values),
            .advantages = view(advantages)};
  }
};

Workload& workload() {
  static Workload shared;
  return shared;
}

/// From a reward for each row to an advantage for each token.
template <class Estimator>
void by_group(benchmark::State& state) {
  Workload& work = workload();
  for ([[maybe_unused]] auto _ : state) {
    Buffer<float> rows(work.cpu, kRows);
    Buffer<float> tokens(work.cpu, work.offsets.back());
    advantages(work.cpu, Estimator{}, view(work.rewards), view(work.groups), view(rows));
    broadcast(work.cpu, work.batch().layout, view(rows), view(tokens));
    benchmark::DoNotOptimize(tokens.data());
  }
}

/// Returns, and whitened advantages.
void gae(benchmark::State& state) {
  Workload& work = workload();
  for ([[maybe_unused]] auto _ : state) {
    Buffer<float> out(work.cpu, work.offsets.back());
    Buffer<float> returns(work.cpu, work.offsets.back());
    advantages(work.cpu, Gae{.gamma = 0.99, .lambda = 0.95}, work.batch(), view(out),
               view(returns));
    benchmark::DoNotOptimize(out.data());
  }
}

/// The value, the gradient and the diagnostics.
void clipped_loss(benchmark::State& state) {
  Workload& work = workload();
  for ([[maybe_unused]] auto _ : state) {
    const auto result =
        loss(work.cpu, ClippedPolicy{.dual_clip = 3}, view(work.current), work.batch());
    benchmark::DoNotOptimize(result.gradient().data());
  }
}

BENCHMARK(by_group<Grpo>)->Name("grpo")->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(by_group<Rloo>)->Name("rloo")->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(gae)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(clipped_loss)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
