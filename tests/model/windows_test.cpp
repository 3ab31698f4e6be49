// Layers with sliding windows, whose keys and values the cache holds for only some tokens.
#include <array>

#include "cohort/backend/strict.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/train/memory.hpp"
#include "model/counting.hpp"
#include "support/catch.hpp"
#include "support/traffic.hpp"

namespace cohort::test {

inline ModelConfig windowed_config(const std::vector<Index>& windows, Index context = 160) {
  ModelConfig config = small_config(std::ssize(windows));
  config.vocabulary = 50;
  config.context = context;
  for (std::size_t i = 0; i < windows.size(); ++i) {
    std::get<AttentionSpec>(config.layers[i].mixer).window = windows[i];
  }
  return config;
}

inline ModelConfig random_windows(Dice& dice) {
  const std::array choices{Index{0}, 1 + dice.below(6), 1 + dice.below(40)};
  std::vector<Index> windows{choices[1 + dice.below(2)]};
  for (Index more = dice.below(4); more > 0; --more) {
    const Index window = choices[dice.below(3)];
    windows.insert(windows.begin() + dice.below(2), window);
  }
  ModelConfig config = windowed_config(windows);
  for (Index source = 0; source < std::ssize(windows); ++source) {
    if (dice.below(4) == 0) {  // a further layer reads this one's keys and values
      LayerSpec reader = config.layers[source];
      std::get<AttentionSpec>(reader.mixer).keys_from = source;
      config.layers.push_back(reader);
    }
  }
  return config;
}

TEST_CASE("windows change no bit of a log-prob or a gradient, whatever the cache has given up") {
  check_traffic(40, 60, random_windows, [](Dice&) { return Cpu(); });
  check_traffic(3, 12, random_windows, [](Dice&) { return Strict(); });
}

TEST_CASE("nor do they in much more traffic", "[.slow]") {
  check_traffic(400, 120, random_windows, [](Dice&) { return Cpu(); });
}

struct WindowFixture {
  Cpu cpu;
  Model<> model = random_model(cpu, windowed_config({8, 0, 5}));
  Adapter<> adapter = random_adapter(cpu, model, 1, {.rank = 2});
  BatchingSampler<Cpu> sampler{
      cpu, model, {.max_sequences = 3, .prefill_tokens = 7, .kept_bytes = 1 << 26}};
  std::vector<Token> start = random_tokens(RandomStream(1), 40, 50);

  std::vector<Completion> draw(const std::vector<Token>& prompt, Index samples = 1) {
    return sample(sampler, {{prompt, samples, {.max_tokens = 20}, &adapter}});
  }
};

TEST_CASE_METHOD(WindowFixture, "a group's prompt is computed once, though its windows move on") {
  std::vector<Experience> rows;
  for (const Completion& completion : draw(start, 8)) {  // in three waves
    CHECK((completion.sample < 3 || completion.cached_tokens == 40));
    rows.push_back(trained_row(0, start, completion));
  }
  CHECK(sampler.computed_tokens() <= 40 + 8 * 19);
  const UpdateStats stats = accumulate_gradient(cpu, model, adapter, ClippedPolicy{}, rows,
                                                {.activations = sampler.activations()});
  CHECK(stats.computed_tokens == 0);
}

TEST_CASE_METHOD(WindowFixture, "each turn resumes in the window where the last one ended") {
  std::vector<Token> history = start;
  for (Index turn = 0; turn < 4; ++turn) {
    history = followed_by(history, draw(history).front().tokens);
    CHECK(sampler.computed_tokens() == std::ssize(history) - 1);
    history = followed_by(history, {1, 2, 3});
  }
}

TEST_CASE_METHOD(WindowFixture, "a prefix whose window is gone is computed again, but only once") {
  const auto cached = [&](Token question) {
    return draw(followed_by(start, std::vector(15, question))).front().cached_tokens;
  };
  CHECK(cached(1) == 0);
  CHECK(cached(2) == 0);
  CHECK(cached(3) == 40);
  CHECK(cached(4) == 40);
}

TEST_CASE_METHOD(WindowFixture, "a token that is computed again keeps its one record") {
  const std::vector<Token> prompt = followed_by(start, start);
  const Experience row = trained_row(0, prompt, draw(prompt).front());
  const Index bytes = sampler.activations()->bytes();
  const Index computed = sampler.computed_tokens();
  sample(sampler, {{start, 1, {.max_tokens = 1}, &adapter}});
  CHECK(sampler.computed_tokens() == computed + 40);
  CHECK(sampler.activations()->bytes() == bytes);
  const UpdateStats stats = accumulate_gradient(cpu, model, adapter, ClippedPolicy{}, {row},
                                                {.activations = sampler.activations()});
  CHECK(stats.computed_tokens == 0);
}

TEST_CASE("at ten times the length, the layers with windows take no more memory") {
  const auto held = [](const std::vector<Index>& windows, Index length) {
    Counting cpu;
    const Model<> model = random_model(cpu, windowed_config(windows, 1000));
    const Index weights = cpu.use->now;
    const SamplerOptions limits{
        .max_sequences = 1, .cache_tokens = length - 1, .prefill_tokens = 16};
    BatchingSampler sampler(cpu, model, limits);
    sample(sampler,
           {{random_tokens(RandomStream(), length / 2, 50), 1, {.max_tokens = length / 2}}});
    CHECK(cpu.use->now - weights == CacheSize(model.config()).bytes(limits));
    return cpu.use->now - weights;
  };
  constexpr Index kHidden = 22 * sizeof(float);
  constexpr Index kLayer = 24 * sizeof(float);
  CHECK(held({8, 12, 8}, 1000) - held({8, 12, 8}, 100) == 900 * kHidden);
  CHECK(held({8, 0, 8}, 1000) - held({8, 0, 8}, 100) == 900 * (kHidden + kLayer));
  CHECK(held({0, 0, 0}, 1000) - held({0, 0, 0}, 100) == 900 * (kHidden + 3 * kLayer));
}

TEST_CASE("the windows take only what the running sequences need, however generous the limits") {
  Counting cpu;
  const Model<> model = random_model(cpu, windowed_config({8, 8}, 1000));
  BatchingSampler sampler(cpu, model, {.prefill_tokens = 16});
  const Index weights = cpu.use->now;
  sample(sampler, {{random_tokens(RandomStream(), 500, 50), 1, {.max_tokens = 500}}});
  constexpr Index kSpare = 64;  // a matrix grows by this many rows, and a quarter
  CHECK(cpu.use->now - weights <= 4 * (22 * (1250 + kSpare) + 2 * 24 * (40 + kSpare)));
}

TEST_CASE("the keys and values that are kept of a window count towards the activations' bytes") {
  ModelConfig config = windowed_config({8, 8, 8, 8});
  std::get<AttentionSpec>(config.layers[3].mixer).keys_from = 0;
  Counting cpu;
  const Model<> model = random_model(cpu, config);
  const Adapter<> adapter = random_adapter(cpu, model, 1, {.rank = 2});
  const auto held = [&](Index budget) {
    BatchingSampler sampler(cpu, model, {.kept_bytes = budget});
    sample(sampler, {{random_tokens(RandomStream(), 60, 50), 1, {.max_tokens = 60}, &adapter}});
    return std::pair(cpu.use->now, sampler.activations()->bytes());
  };
  const Index without = held(0).first;
  const auto [all, counted] = held(GENERATE(70'000, 200'000, 1 << 26));
  CHECK(counted > 0);
  CHECK(all - without >= counted);
  CHECK(all - without <= counted + 1000);  // the tables of pages
}

TEST_CASE("sequences wait for room in the windows, which holds more of those that are short") {
  Cpu cpu;
  const Model<> model = random_model(cpu, windowed_config({10, 0}));
  const auto running = [&](Index max_tokens) {
    BatchingSampler sampler(cpu, model, {.window_sequences = 3});
    sampler.submit({std::vector<Token>(30, 1), 40, {.max_tokens = max_tokens}});
    sampler.step();
    return sampler.under_way().size();
  };
  CHECK(running(100) == 5);  // of six windows, the prompt has one
  CHECK(running(2) == 25);
  CHECK_THAT(error_of([&] { BatchingSampler(cpu, model, {.window_sequences = -1}); }),
             contains("window_sequences is -1"));
}

inline ModelConfig wide_windowed_config(Index window) {
  ModelConfig config = windowed_config({window, window, window, window, window, 0}, 4000);
  for (LayerSpec& layer : config.layers) {
    auto& attention = std::get<AttentionSpec>(layer.mixer);
    attention.key_heads = attention.heads;
    attention.head_size = 32;
  }
  return config;
}

TEST_CASE("a budget holds longer sequences, and more of them, where layers have windows") {
  const CacheSize windowed(wide_windowed_config(16));
  const CacheSize full(wide_windowed_config(0));
  const SamplerOptions limits{.max_sequences = 4, .prefill_tokens = 32};
  const Index budget = GENERATE(3, 4) * kMegabyte;
  const Index longest = windowed.longest(budget, limits);
  CHECK(longest > 3 * full.longest(budget, limits));
  const SamplerOptions fitted = windowed.fit(budget, limits, longest);
  CHECK(fitted.window_sequences == 4);
  CHECK(windowed.bytes(fitted) <= budget);
  CHECK(windowed.bytes(fitted, longest + 1) > budget);

  // Short replies want many windows, and long ones the room for tokens.
  const SamplerOptions brief = windowed.fit(budget, {.prefill_tokens = 32}, 300, 4);
  const SamplerOptions lengthy = windowed.fit(budget, {.prefill_tokens = 32}, 300, 250);
  CHECK(brief.cache_tokens == full.fit(budget, {}, 300).cache_tokens);
  CHECK(lengthy.cache_tokens > 3 * brief.cache_tokens);
  CHECK(windowed.bytes(lengthy) <= budget);
}

TEST_CASE("steps of a model with windows stay within their budget") {
  const Index budget = GENERATE(7, 30) * kMegabyte;
  const MemoryJob job{.sequence_tokens = 200,
                      .sequences = 8,
                      .rollout_tokens = 2 * (80 + 4 * 120),
                      .lora = {.rank = 2},
                      .other_bytes = 0,
                      .reply_tokens = 120};
  MemoryPlan plan = plan_memory(budget, wide_windowed_config(16), job);
  const Index without = plan_memory(budget, wide_windowed_config(0), job).sampler.cache_tokens;
  CHECK(plan.sampler.cache_tokens > std::min(without, job.rollout_tokens - 1));

  Counting cpu;
  const Model<> model = random_model(cpu, wide_windowed_config(16));
  Adapter<> adapter = make_lora(cpu, model, job.lora);
  AdamW<> optimizer;
  BatchingSampler sampler(cpu, model, plan.sampler);
  plan.update.activations = sampler.activations();
  for (const bool edited : {false, true}) {
    std::vector<Request<>> requests;
    for (Index i = 0; i < 2; ++i) {
      requests.push_back(
          {random_tokens(RandomStream(i), 80, 50), 4, {.max_tokens = 120}, &adapter});
    }
    std::vector<Experience> rows;
    for (const Completion& completion : sample(sampler, requests)) {
      rows.push_back(
          trained_row(completion.ticket, requests[completion.ticket].prompt, completion));
    }
    rows[0].tokens[100] ^= edited ? 1 : 0;
    const UpdateStats stats =
        update(cpu, model, adapter, optimizer, ClippedPolicy{}, rows, plan.update);
    CHECK(stats.optimizer.applied);
    CHECK((budget < 30 * kMegabyte || (stats.computed_tokens > 0) == edited));
  }
  CHECK(cpu.use->peak <= budget);
  CHECK(cpu.use->peak > budget / 2);
}

}  // namespace cohort::test
