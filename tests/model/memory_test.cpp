#include "cohort/train/memory.hpp"

#include "cohort/loss/clipped.hpp"
#include "cohort/rollout/experiences.hpp"
#include "model/counting.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

inline ModelConfig deep_config() {
  const LayerSpec layer{AttentionSpec{.heads = 4, .key_heads = 2, .head_size = 16},
                        GatedMlpSpec{.intermediate = 192}};
  return {.vocabulary = 2048,
          .hidden = 64,
          .layers = std::vector(8, layer),
          .context = 96,
          .tied_head = true};
}

inline MemoryJob deep_job() {
  return {.sequence_tokens = 80,
          .sequences = 32,
          .rollout_tokens = 4 * (48 + 8 * 32),
          .lora = {.rank = 4},
          .stored_bytes = 2,
          .other_bytes = 0};
}

TEST_CASE("steps stay within their budget, whether or not they can reuse activations") {
  const auto [megabytes, hybrid] =
      GENERATE(std::pair(3, false), std::pair(8, false), std::pair(16, false), std::pair(40, false),
               std::pair(12, true), std::pair(60, true));
  const Index budget = megabytes * kMegabyte;
  ModelConfig config = deep_config();
  for (std::size_t i = 0; hybrid && i < config.layers.size(); i += 2) {
    config.layers[i].mixer = DeltaNetSpec{4, 2, 32, 32};
    config.layers[i + 1].mlp =
        ExpertsSpec{.experts = 6, .chosen = 3, .intermediate = 32, .shared = 32};
  }
  const MemoryJob job = deep_job();
  MemoryPlan plan = plan_memory(budget, config, job);
  Counting cpu;
  const Model<> model = random_model(cpu, config);
  Adapter<> adapter = make_lora(cpu, model, job.lora);
  AdamW<> optimizer;
  BatchingSampler sampler(cpu, model, plan.sampler);
  plan.update.activations = sampler.activations();
  for (const bool edited : {false, true, false}) {
    std::vector<Request<>> requests;
    for (Index i = 0; i < 4; ++i) {
      requests.push_back({random_tokens(RandomStream(i), 48), 8, {.max_tokens = 32}, &adapter});
    }
    std::vector<Experience> rows;
    for (const Completion& completion : sample(sampler, requests)) {
      rows.push_back(make_experience({.task = completion.ticket, .run = completion.sample},
                                     requests[completion.ticket].prompt, completion));
      rows.back().advantages.assign(32, 1);
    }
    rows[0].tokens[50] ^= edited ? 1 : 0;
    const UpdateStats stats =
        update(cpu, model, adapter, optimizer, ClippedPolicy{}, rows, plan.update);
    CHECK(stats.optimizer.applied);
    CHECK((budget < 16 * kMegabyte || (stats.computed_tokens > 0) == edited));
  }
  CHECK(cpu.use->peak <= budget);
  CHECK(cpu.use->peak > budget / 2);
}

// A cache that moves leaves gaps in Cpu's pool, which are resident but not counted here.
TEST_CASE("a planned KV cache takes its memory once, and gives the tokens of one that grows") {
  const ModelConfig config = deep_config();
  MemoryPlan plan = plan_memory(40 * kMegabyte, config, deep_job());
  plan.sampler.kept_bytes = 0;
  const auto growth_and_tokens = [&] {
    Counting cpu;
    const Model<> model = random_model(cpu, config);
    BatchingSampler sampler(cpu, model, plan.sampler);
    const auto draw = [&](Index samples) {
      const Request<> request{random_tokens(RandomStream(1), 8), samples, {.max_tokens = 64}};
      return sample(sampler, std::vector{request}).back().tokens;
    };
    draw(1);
    const Index before = cpu.use->now;
    const std::vector<Token> tokens = draw(16);
    return std::pair(cpu.use->now - before, tokens);
  };
  const auto [planned, tokens] = growth_and_tokens();
  plan.sampler.preallocate_cache = false;
  const auto [grown, same] = growth_and_tokens();
  CHECK(planned == 0);
  CHECK(grown > kMegabyte);
  CHECK(tokens == same);
}

TEST_CASE("a budget that is too small names the least that will do") {
  MemoryJob job = deep_job();
  const auto refusal = [&](Index megabytes) {
    return error_of([&] { plan_memory(megabytes * kMegabyte, deep_config(), job); });
  };
  CHECK_THAT(refusal(2), contains("the memory budget is 2 MB, but this job needs 3 MB"));
  CHECK(plan_memory(3 * kMegabyte, deep_config(), job).update.micro_batch_tokens < 768);
  CHECK(plan_memory(Index{1} << 40, deep_config(), job).update.micro_batch_tokens == 768);

  job.micro_batch_tokens = 700;  // as a resumed run gives it
  CHECK_THAT(refusal(4), contains("this job needs"));
  CHECK(plan_memory(Index{1} << 40, deep_config(), job).update.micro_batch_tokens == 700);
  job.sequence_tokens = 97;
  CHECK_THAT(refusal(100), contains("sequence_tokens is 97; it must be 0 to 96"));
}

TEST_CASE("the bytes of the weights are those that a model takes, in each mode") {
  ModelConfig config = deep_config();
  config.tied_head = GENERATE(true, false);
  config.mode = GENERATE(ModelMode::fp32, ModelMode::bf16, ModelMode::int16, ModelMode::int8,
                         ModelMode::int4);
  Counting cpu;
  const Model<> model = random_model(cpu, config);
  const Index norms = (2 * std::ssize(config.layers) + 1) * config.hidden * Index{sizeof(float)};
  CHECK(cpu.use->now == weight_bytes(config, sizeof(bf16)) + norms);
}

}  // namespace cohort::test
