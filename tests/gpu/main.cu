// Checks the backends on a real GPU, or times the `gpu` workload. With no GPU it exits with 77.
//
//     test-gpu check | bench
#include <cstdio>
#include <string_view>

#include "cohort/backend/cuda.hpp"
#include "cohort/backend/thrust.hpp"
#include "gpu.hpp"
#include "gpu/checks.hpp"
#include "gpu/overrides.hpp"

#if defined(COHORT_WITH_NCCL)
#include "gpu/nccl_check.hpp"
#endif

namespace cohort::test {
namespace {

using ThrustCuda = Thrust<thrust::cuda::tag>;

static_assert(has_every_kernel<Cuda>());
static_assert(std::is_same_v<Thrust<>, ThrustCuda> && std::is_same_v<ThrustCuda::space, Device>);

/// Goes on after a failure, so that one run on a rented machine tells all there is to tell.
class Checks {
 public:
  template <class Work>
  void section(const char* name, const Work& work) {
    std::printf("== %s\n", name);
    try {
      work();
    } catch (const std::exception& error) {
      expect(false, error.what());
    }
  }

  void expect(bool holds, const std::string& what) {
    std::printf("%s %s\n", holds ? "ok    " : "FAILED", what.c_str());
    std::fflush(stdout);
    failures_ += holds ? 0 : 1;
  }

  void expect(const ConformanceReport& report) { expect(report.passed(), report.summary()); }

  void at_most(const char* what, double value, double limit) {
    expect(value <= limit,
           concat(what, ": ", static_cast<float>(value), ", at most ", static_cast<float>(limit)));
  }

  int failures() const { return failures_; }

 private:
  int failures_ = 0;
};

/// Sizes at which cuBLAS uses tensor cores, and spans of several tiles.
ModelConfig aligned_config() {
  const LayerSpec layer{
      AttentionSpec{.heads = 4, .key_heads = 2, .head_size = 64, .qkv_bias = true},
      GatedMlpSpec{.intermediate = 320}};
  return {.vocabulary = 3000, .hidden = 128, .layers = std::vector(2, layer), .context = 512};
}

template <class B>
void check_parity(Checks& checks, B& backend, const ModelConfig& config, Index longest) {
  const Outcome expected = outcome_on_serial(config, longest);
  const Outcome found = outcome_on(backend, config, longest);
  checks.at_most("log-probs, relative", relative_error(found.logprobs, expected.logprobs), 1e-4);
  checks.at_most("entropies, relative", relative_error(found.entropies, expected.entropies), 1e-4);
  checks.at_most("gradients, relative", relative_error(found.gradients, expected.gradients), 1e-3);
}

template <class B>
Training check_training(Checks& checks, B& backend, double gap) {
  const Training training = train_on(backend, small_config(), 20);
  checks.expect(training.rewards.back() > training.rewards.front() + 0.3,
                concat("the reward rises from ", static_cast<float>(training.rewards.front()),
                       " to ", static_cast<float>(training.rewards.back())));
  checks.at_most("the gap between sampler and trainer", training.logprob_gap, gap);
  return training;
}

int check(int devices) {
  Checks checks;
  Cuda cuda;
  std::printf("%s, the first of %d\n", cuda.name().c_str(), devices);
  checks.section("Cuda: the conformance kit", [&] { checks.expect(check_conformance(cuda)); });
  checks.section("Cuda: the kernels' edges", [&] { checks.expect(check_edges(cuda)); });
  checks.section("Cuda: the model against Serial", [&] {
    check_parity(checks, cuda, small_config(), 40);
    check_parity(checks, cuda, aligned_config(), 300);
    check_parity(checks, cuda, varied_config(), 40);
    check_parity(checks, cuda, family_config(), 40);
  });
  checks.section("Cuda: training", [&] {
    const Training training = check_training(checks, cuda, 1e-3);
    checks.expect(queue_of(cuda).graph_launches() > 0, "decoding is replayed from graphs");
    Cuda plain({.graphs = false});
    checks.expect(train_on(plain, small_config(), 20).parameters == training.parameters,
                  "a second run, without graphs, gives the same bits");
  });
  checks.section("Cuda: running out of memory", [&] {
    std::string message = "no error";
    try {
      cuda.allocate(cuda.free_bytes() + (std::size_t{4} << 30));
    } catch (const Error& error) {
      message = error.what();
    }
    checks.expect(message.find("out of memory") != std::string::npos, message);
    const std::vector<float> values{1, 2};
    checks.expect(download(cuda, upload(cuda, values)) == values, "the backend goes on");
  });
  checks.section("Thrust on CUDA", [&] {
    ThrustCuda thrust;
    checks.expect(check_conformance(thrust));
#if defined(COHORT_TRAIN_ON_THRUST)  // which compiles the whole model a second time
    check_training(checks, thrust, 0);
#else
    std::puts("skipped: training on Thrust, which tests/gpu/run does");
#endif
  });
  checks.section("NCCL", [&] {
#if defined(COHORT_WITH_NCCL)
    check_nccl<Cuda>(devices);
    checks.expect(true, concat("collectives over ", devices, " devices"));
#else
    std::puts("skipped: NCCL is not installed");
#endif
  });
  std::printf("%d checks failed\n", checks.failures());
  return checks.failures() == 0 ? 0 : 1;
}

/// Prints a line for each precision, the default first.
int time_workload() {
  for (const bool round : {false, true}) {
    Cuda cuda({.round_activations = round});
    const Model<> model = random_model(cuda, bench::gpu_model());
    const bench::StepTime time =
        bench::time_step(cuda, model, bench::gpu_shape(static_cast<Index>(cuda.free_bytes() / 2)));
    std::printf(
        "{\"device\": \"%s\", \"round_activations\": %s, \"seconds\": %.3f, "
        "\"sampling_seconds\": %.3f, \"logprob_gap\": %.3g, \"peak_gigabytes\": %.2f}\n",
        cuda.name().c_str(), round ? "true" : "false", time.seconds, time.sampling_seconds,
        time.logprob_gap, static_cast<double>(cuda.peak_bytes()) / 1e9);
  }
  return 0;
}

int run_command(std::string_view command) {
  require(command == "check" || command == "bench", "usage: test-gpu check | bench");
  int devices = 0;
  try {
    devices = cuda_devices();
  } catch (const InputError& error) {
    std::printf("skipped: %s\n", error.what());
    return 77;
  }
  return command == "check" ? check(devices) : time_workload();
}

}  // namespace
}  // namespace cohort::test

int main(int count, char** arguments) {
  try {
    return cohort::test::run_command(count == 2 ? arguments[1] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
