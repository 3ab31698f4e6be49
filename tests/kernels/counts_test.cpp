// What a step of the gpu benchmark asks of the device, on a runtime that only counts.
#include "../../bench/gpu.hpp"
#include "cohort/dist/tensor_parallel.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "kernels/emulated.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {
namespace {

HostTensor zeros(const std::string&, const std::vector<Index>& shape) {
  return std::vector<bf16>(shape[0] * (shape.size() == 2 ? shape[1] : 1));
}

/// The first of two ranks. As NCCL's, its sums are launches on the backend's stream.
struct FirstOfTwo {
  using space = Device;
  Emulated* gpu;

  int rank() const { return 0; }
  int size() const { return 2; }
  void all_reduce(View<float> values) const { run(*gpu, ops::Scale<float>{values, 2}); }
  void all_reduce(View<double>) const { FAIL("decoding sums no doubles"); }
  void all_gather(View<std::byte>) const { FAIL("decoding gathers nothing"); }
  void broadcast(View<std::byte>) const { FAIL("decoding broadcasts nothing"); }
};

}  // namespace

TEST_CASE(
    "Qwen3-0.6B decodes in 12 launches a layer and 2 waits, and records only in the warm-up") {
  const ModelConfig config = bench::gpu_model();
  Emulated gpu;
  runtime_of(gpu).computes = false;
  const EmulatedRuntime::Counts& counts = runtime_of(gpu).counts;
  const Model<> model(gpu, config, zeros);
  Adapter<> adapter = make_lora(gpu, model, {.rank = 16});
  // The activations outgrow their room on the way, and blocks give theirs up.
  BatchingSampler sampler(gpu, model,
                          {.max_sequences = 128,
                           .cache_tokens = 1 << 17,
                           .prefill_tokens = 4096,
                           .kept_bytes = Index{30} << 30});
  for (std::uint64_t rollout = 0; rollout < 3; ++rollout) {
    const RandomStream stream(rollout);
    for (std::uint64_t i = 0; i < 128; ++i) {
      const auto length = static_cast<Index>(32 + stream.below(449, i));
      sampler.submit({.prompt = random_tokens(stream.fork(i / 8), 256),
                      .options = {.max_tokens = length, .ignore_eos = true},
                      .adapter = &adapter});
    }
    sampler.step();  // the prompts
    const Index captures = counts.captures;
    Index most_launches = 0;
    Index most_waits = 0;
    Index steps = 0;
    const Index replays = queue_of(gpu).graph_launches();
    for (; !sampler.idle(); ++steps) {
      const EmulatedRuntime::Counts before = counts;
      sampler.step();
      most_launches = std::max(most_launches, counts.launches - before.launches);
      most_waits = std::max(most_waits, counts.waits - before.waits);
    }
    CAPTURE(rollout, steps, most_launches);
    CHECK(steps > 400);
    CHECK(most_launches == 11 * 28 + 12);
    CHECK(most_waits == 2);
    CHECK(counts.captures - captures == (rollout == 0 ? 9 : 0));  // 8, and 16 to 128
    CHECK(queue_of(gpu).graph_launches() - replays == steps - (counts.captures - captures));
    CHECK(sampler.activations()->bytes() > Index{25} << 30);
    adapter.edit_parameters();  // as an update does
  }
}

TEST_CASE("under tensor parallelism, a decoding step is still one graph") {
  Emulated gpu;
  runtime_of(gpu).computes = false;
  const Model<> model = split_model(gpu, FirstOfTwo{&gpu}, small_config(3), zeros);
  BatchingSampler sampler(gpu, model);
  sample(sampler, {{.prompt = {1, 2}, .samples = 3, .options = {.max_tokens = 10}}});
  CHECK(runtime_of(gpu).counts.captures == 1);
  CHECK(queue_of(gpu).graph_launches() == 8);  // after the prompt's step, and the one recorded
}

}  // namespace cohort::test
