// bench-backends [--threads N] [--runs 3]: step-short in fp32 on Cpu, on EigenBackend and on the
// libtorch example, in turns. examples/libtorch_backend builds it, for this very machine.
#include "step.hpp"

#include <algorithm>
#include <cstdio>
#include <functional>
#include <memory>
#include <vector>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/eigen.hpp"
#include "cohort/backend/profiled.hpp"
#include "cohort/io/model.hpp"
#include "figures.hpp"
#include "torch_backend.hpp"

namespace {

using namespace cohort;
using namespace cohort::bench;

struct Contender {
  const char* name;
  std::function<Profile()> step;
  std::vector<double> seconds{};
  Profile profile{};
};

template <Backend B>
Contender contender(const char* name, B plain) {
  const auto backend = std::make_shared<Profiled<B>>(plain);
  const Model<> model = load_model(*backend, "HuggingFaceTB/SmolLM2-135M-Instruct");
  const auto step =
      std::make_shared<Step<Profiled<B>>>(*backend, model, within(0, model.config(), {}));
  return {name, [backend, step] {
            require((*step)().optimizer.applied, "the step made no update");
            return backend->take_profile();
          }};
}

}  // namespace

int main(int argc, char** argv) try {
  Flags flags(argv + 1, argv + argc);
  const auto threads = static_cast<int>(flags.number("threads", available_cores()));
  const Index runs = flags.number("runs", 3);
  flags.check_all_read();
  at::set_num_threads(threads);  // OpenMP's, and so Eigen's too
  std::vector all{contender("Cpu", Cpu({.threads = threads})),
                  contender("EigenBackend", EigenBackend()), contender("libtorch", TorchBackend())};
  for (const Contender& one : all) {
    std::fprintf(stderr, "%s warmed up in %.1f s\n", one.name, seconds_of(one.step));
  }
  for (Index run = 0; run < runs; ++run) {
    for (Contender& one : all) {
      one.seconds.push_back(seconds_of([&] { one.profile = one.step(); }));
    }
  }
  for (Contender& one : all) {
    std::ranges::sort(one.seconds);
    const double median = one.seconds[runs / 2];
    std::printf("%s: %.2f s, %.0f%% of Cpu's speed\n%s\n", one.name, median,
                100 * all[0].seconds[runs / 2] / median, one.profile.summary().c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench-backends: %s\n", error.what());
  return 1;
}
