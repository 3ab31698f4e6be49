// Layers with one state for a whole sequence, on the prefix tree and in the sampler's cache.
#include <array>
#include <set>

#include "cohort/backend/strict.hpp"
#include "cohort/train/memory.hpp"
#include "model/counting.hpp"
#include "support/traffic.hpp"

namespace cohort::test {

inline Cpu any_threads(Dice& dice) {
  return Cpu({.threads = 1 + static_cast<int>(dice.below(3))});
}

inline ModelConfig long_hybrid() {
  ModelConfig config = hybrid_config();
  config.vocabulary = 50;
  config.context = 4000;
  return config;
}

TEST_CASE("recurrent layers and experts have the same bits, whatever the cache has given up") {
  check_traffic(30, 50, random_hybrid, any_threads);
  check_traffic(2, 10, random_hybrid, [](Dice&) { return Strict(); });
}

TEST_CASE("they do so in much more traffic", "[.slow]") {
  check_traffic(400, 120, random_hybrid, any_threads);
}

TEST_CASE("a tree's gradient is the sum of its sequences', on any number of threads") {
  const std::uint64_t seed = GENERATE(1, 2, 3);
  const ModelConfig config = seed == 3 ? experts_config() : hybrid_config();
  const auto tokens = branching_tokens(seed, 30, 24);
  const auto gradient = [&](int threads, bool together) {
    Cpu cpu({.threads = threads});
    const Model<> model = random_model(cpu, config);
    Adapter<> adapter = random_adapter(cpu, model, seed);
    std::vector<Sequence<>> all;
    for (const std::vector<Token>& own : tokens) {
      all.push_back({view(own), 1, &adapter});
    }
    const std::size_t each = together ? all.size() : 1;
    for (std::size_t first = 0; first < all.size(); first += each) {
      Pass<> pass = forward(cpu, model, std::span(all).subspan(first, each));
      backward(cpu, pass, pass.logprobs());
    }
    return download(cpu, adapter.gradient());
  };
  const std::vector<float> found = gradient(1, true);
  CHECK(found == gradient(3, true));
  CHECK(relative_error(found, gradient(1, false)) < 2e-5);
}

TEST_CASE("a tree holds few states, however it branches") {
  const Index shape = GENERATE(0, 1, 2);
  std::vector<std::vector<Token>> tokens;
  for (Token i = 0; i < 256; ++i) {
    std::vector<Token>& own = tokens.emplace_back();
    if (shape == 0) {  // a branch at every token of the first child
      own.assign(i + 1, 0);
    }
    for (int bit = 0; shape == 1 && bit < 8; ++bit) {  // a full binary tree
      own.push_back(i >> bit & 1);
    }
    if (shape == 2) {  // many small trees
      own = {i / 2, i % 2};
    }
    own.insert(own.end(), {2, 3});
  }
  std::vector<Sequence<>> sequences;
  for (const std::vector<Token>& own : tokens) {
    sequences.push_back({view(own)});
  }
  ModelConfig config = hybrid_config();
  config.context = 300;
  const detail::PrefixTree<float> tree(config, sequences);
  const Index states = detail::StateWalks(tree.rows.spans).states();
  CHECK(states == std::array{1, 2 * 7, 8}[shape]);
  CHECK(states <= detail::most_branch_states(tree.rows.rows()));
}

TEST_CASE("backward holds no state for each token") {
  constexpr Index kState = 4 * 64 * 64 * sizeof(float);
  const auto peak = [](Index length) {
    Counting cpu;
    const Model<> model = random_model(
        cpu, {50, 8, {{DeltaNetSpec{4, 4, 64, 64}, GatedMlpSpec{.intermediate = 8}}}, 1000});
    Adapter<> adapter = random_adapter(cpu, model, 1);
    const std::vector<Token> tokens = random_tokens(RandomStream(), length, 50);
    Pass<> pass = forward(cpu, model, std::vector<Sequence<>>{{view(tokens), 1, &adapter}});
    backward(cpu, pass, pass.logprobs());
    return cpu.use->peak;
  };
  CHECK(peak(200) - peak(100) < 100 * kState / 3);
}

struct HybridFixture {
  Cpu cpu;
  Model<> model = random_model(cpu, long_hybrid());
  Adapter<> adapter = random_adapter(cpu, model, 1, {.rank = 2});
  BatchingSampler<Cpu> sampler{
      cpu,
      model,
      {.max_sequences = 3, .prefill_tokens = 27, .kept_bytes = 1 << 26, .state_interval = 64}};
  std::vector<Token> start = random_tokens(RandomStream(1), 40, 50);

  std::vector<Completion> draw(const std::vector<Token>& prompt, Index samples = 1) {
    return sample(sampler, {{prompt, samples, {.max_tokens = 20}, &adapter}});
  }

  UpdateStats train(const std::vector<Experience>& rows) {
    return accumulate_gradient(cpu, model, adapter, ClippedPolicy{}, rows,
                               {.activations = sampler.activations()});
  }
};

TEST_CASE_METHOD(HybridFixture, "a group's prompt goes through recurrent layers once, both ways") {
  std::vector<Experience> rows;
  for (const Completion& completion : draw(start, 8)) {  // in three waves
    rows.push_back(trained_row(0, start, completion));
  }
  CHECK(sampler.computed_tokens() <= 40 + 8 * 19);
  const UpdateStats stats = train(rows);
  CHECK(stats.computed_tokens == 0);
  CHECK(stats.reused_tokens <= 40 + 8 * 19);
}

TEST_CASE_METHOD(HybridFixture, "each turn resumes from the state in which the last one ended") {
  std::vector<Token> history = start;
  std::vector<Experience> rows;
  for (Index turn = 0; turn < 8; ++turn) {
    const Completion reply = draw(history).front();
    rows.push_back(trained_row(turn, history, reply));
    history = followed_by(history, reply.tokens);
    CHECK(sampler.computed_tokens() == std::ssize(history) - 1);
    const auto scored =
        logprobs_of(cpu, model, {{view(history), std::ssize(history) - 20, &adapter}});
    CHECK(std::ranges::equal(scored, reply.logprobs));
    history = followed_by(history, {1, 2, 3});
  }
  CHECK(train(rows).reused_tokens == sampler.computed_tokens());
}

TEST_CASE_METHOD(HybridFixture,
                 "a prefix resumes at a fixed position, and then where it branched") {
  const std::vector<Token> system = random_tokens(RandomStream(2), 90, 50);
  const auto cached = [&](Token question) {
    return draw(followed_by(system, std::vector(5, question))).front().cached_tokens;
  };
  CHECK(cached(1) == 0);
  CHECK(cached(2) == 64);
  CHECK(cached(3) == 90);
}

TEST_CASE("the cache's states are as many as its size says, and no more sequences run") {
  const ModelConfig config{
      50, 8, {{DeltaNetSpec{4, 4, 64, 64}, GatedMlpSpec{.intermediate = 8}}}, 100};
  const CacheSize size(config);
  const SamplerOptions limits = size.fit(kMegabyte / 2, {.cache_tokens = 500}, 100);
  CHECK(limits.window_sequences == 3);
  Counting cpu;
  const Model<> model = random_model(cpu, config);
  const Index weights = cpu.use->now;
  BatchingSampler sampler(cpu, model, limits);
  for (Index i = 0; i < 12; ++i) {
    sampler.submit({random_tokens(RandomStream(i), 9, 50), 2, {.max_tokens = 4}});
  }
  while (!sampler.idle()) {
    sampler.step();
    CHECK(sampler.under_way().size() <= 3);
  }
  CHECK(cpu.use->now - weights <= size.bytes(limits));
  CHECK(cpu.use->now - weights > size.bytes(limits) * 9 / 10);
}

TEST_CASE("attention's four names stand for recurrent layers too, and one alone does not") {
  const auto adapted = [](std::vector<std::string> targets) {
    std::set<std::string_view> names;
    for (const detail::LoraPlace& place :
         detail::LoraLayout(hybrid_config(), {.targets = std::move(targets)}).places) {
      if (place.offset >= 0) {
        names.insert(place.site.name);
      }
    }
    return join_names(names);
  };
  CHECK(adapted(linear_names(AttentionSpec{})) ==
        "in_proj, in_proj_a, in_proj_b, in_proj_qkv, in_proj_z, k_proj, o_proj, out_proj, q_proj, "
        "v_proj");
  CHECK(adapted({"q_proj", "v_proj"}) == "q_proj, v_proj");
}

}  // namespace cohort::test
