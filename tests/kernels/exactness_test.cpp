// In emulation, no batch changes a bit, and a kernel that let one do so would be caught.
#include "gpu/checks.hpp"
#include "kernels/emulated.hpp"
#include "support/traffic.hpp"

namespace cohort::test {

TEST_CASE("in each mode and with every option, a tenant has the same bits in any batch") {
  auto [config, mode] = GENERATE(
      std::pair(small_config(), ModelMode::int8), std::pair(varied_config(), ModelMode::fp32),
      std::pair(family_config(), ModelMode::bf16), std::pair(experts_config(), ModelMode::bf16));
  config.mode = mode;
  config.vocabulary = 90;
  INFO(name_of(mode));
  Emulated gpu;
  runtime_of(gpu).memory.guarded = false;
  runtime_of(gpu).multiprocessors = 2;  // so that large batches take other tiles
  const std::string faults = join_names(invariance_faults(gpu, config));
  INFO(faults);
  CHECK(faults.empty());
  CHECK(queue_of(gpu).graph_launches() > 0);
}

TEST_CASE("the same holds for wide heads, sums in several parts, and a window over several tiles") {
  const LayerSpec layer{AttentionSpec{.heads = 2, .key_heads = 1, .head_size = 136, .window = 70},
                        GatedMlpSpec{.intermediate = 270}};
  const ModelConfig config{
      .vocabulary = 90, .hidden = 16, .layers = {layer}, .context = 140, .mode = ModelMode::bf16};
  Emulated gpu;
  runtime_of(gpu).memory.guarded = false;
  const std::string faults = join_names(invariance_faults(gpu, config, 131));
  INFO(faults);
  CHECK(faults.empty());
}

inline Emulated quick_gpu(Dice& dice) {
  Emulated gpu;
  runtime_of(gpu).memory.guarded = false;
  runtime_of(gpu).multiprocessors = 1 + dice.below(8);
  return gpu;
}

TEST_CASE("it holds for recurrent layers and experts, whatever the cache has given up") {
  check_traffic(2, 8, random_hybrid, quick_gpu);
}

TEST_CASE("it holds for them in more traffic", "[.slow]") {
  check_traffic(20, 30, random_hybrid, quick_gpu);
}

TEST_CASE("a sum that is split for small batches is caught") {
  Emulated gpu;
  // What a library does to keep the GPU busy: with few rows, two launches each take half the sum.
  runtime_of(gpu).rewrite_product = [](const detail::gpu::Product<bf16>& whole) {
    if (whole.end_row > 16) {
      return std::vector{whole};
    }
    std::vector halves(2, whole);
    halves[0].high = whole.low;
    halves[0].low = halves[1].low = {};
    halves[1].term_count = 0;
    for (auto& map : halves[1].maps) {
      map.bias = nullptr;
      map.addend = map.out;
    }
    return halves;
  };
  CHECK(relative_error(outcome_on(gpu, small_config(1), 8).logprobs,
                       outcome_on_serial(small_config(1), 8).logprobs) < 2e-5);
  CHECK_THAT(invariance_faults(gpu, small_config(1), 20),
             Catch::Matchers::VectorContains<std::string>(
                 "the trainer's log-probs are not the sampler's"));
}

TEST_CASE("one tenant's NaNs reach no other's rows") {
  Emulated gpu;
  const Model<> model = random_model(gpu, small_config(1));
  Adapter<> sound = random_adapter(gpu, model, 1);
  Adapter<> diverged = random_adapter(gpu, model, 2);
  run(gpu, ops::Fill<float>{diverged.edit_parameters(), NAN});
  const std::vector<Token> tokens{5, 6, 7, 8};
  const auto alone = logprobs_of(gpu, model, {{view(tokens), 1, &sound}, {view(tokens), 1}});
  auto beside = logprobs_of(
      gpu, model, {{view(tokens), 1, &diverged}, {view(tokens), 1, &sound}, {view(tokens), 1}});
  CHECK(std::isnan(beside[0]));
  CHECK(std::vector(beside.begin() + 3, beside.end()) == alone);
}

TEST_CASE("graphs give what launches do, as sequences, adapters and the cache come and go") {
  ModelConfig config = varied_config();
  config.mode = ModelMode::bf16;
  config.vocabulary = 30;  // so that samples often share their tokens
  const auto serve = [&](bool graphs) {
    Emulated gpu({.graphs = graphs});
    runtime_of(gpu).memory.guarded = false;
    const Model<> model = random_model(gpu, config);
    Adapter<> adapter = random_adapter(gpu, model, 1);
    BatchingSampler sampler(gpu, model);
    std::vector<double> seen;
    // The second round has a mix of adapters, and moves the cache. The last lists top tokens.
    for (Index round = 0; round < 5; ++round) {
      if (round == 3) {  // which may take the old one's addresses, with another layout
        adapter = random_adapter(gpu, model, 2, {.rank = 1});
        adapter =
            random_adapter(gpu, model, 3, {.rank = 3, .alpha = 1, .targets = with_head(1).targets});
      }
      const Request<> request{random_tokens(RandomStream(round), 2 + round, 30),
                              3,
                              {.max_tokens = 4, .top_logprobs = round / 4 * 2},
                              &adapter};
      const Request<> base{round == 1 ? random_tokens(RandomStream(9), 70, 30) : std::vector{1, 2},
                           7,
                           {.max_tokens = round == 1 ? 4 : 1}};
      for (const Completion& completion : sample(sampler, {request, base})) {
        seen.insert(seen.end(), completion.logprobs.begin(), completion.logprobs.end());
        for (const ScoredToken& top : completion.top) {
          seen.insert(seen.end(), {static_cast<double>(top.token), top.logprob});
        }
      }
    }
    CHECK((queue_of(gpu).graph_launches() > 0) == graphs);
    return seen;
  };
  CHECK(serve(true) == serve(false));
}

}  // namespace cohort::test
