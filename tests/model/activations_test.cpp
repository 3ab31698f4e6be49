#include "cohort/backend/cpu.hpp"
#include "cohort/backend/strict.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/update.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

inline constexpr Index kAmple = Index{1} << 26;

/// A sampler that keeps activations, and rollouts of uneven lengths with random advantages.
template <class B>
struct Keeper {
  B backend;
  Model<> model;
  Adapter<> adapter;
  BatchingSampler<B> sampler;
  UpdateOptions options{.temperature = 0.8, .micro_batch_tokens = 50};
  SamplingOptions sampling{.temperature = 0.8};

  explicit Keeper(SamplerOptions limits = {.kept_bytes = kAmple},
                  const ModelConfig& config = small_config(3), const LoraConfig& lora = {.rank = 3})
      : model(random_model(backend, config)),
        adapter(random_adapter(backend, model, 1, lora)),
        sampler(backend, model, std::move(limits)) {}

  std::vector<Experience> collect(std::uint64_t seed) {
    const RandomStream stream(seed);
    std::vector<Request<>> requests;
    for (const std::vector<Token>& prompt : branching_tokens(seed, 4, 24)) {
      sampling.max_tokens = 1 + static_cast<Index>(stream.below(7, requests.size()));
      requests.push_back({prompt, 3, sampling, &adapter, requests.size()});
    }
    std::vector<Experience> rows;
    for (const Completion& completion : sample(sampler, requests)) {
      Experience row = make_experience({.task = completion.ticket, .run = completion.sample},
                                       requests[completion.ticket].prompt, completion);
      const double advantage = rows.size() % 4 == 3 ? 0 : stream.fork(1).uniform(rows.size()) - 0.5;
      row.advantages.assign(row.response_length(), static_cast<float>(advantage));
      rows.push_back(std::move(row));
    }
    return rows;
  }

  /// The statistics of a pass with the activations, which must give all that one without gives.
  UpdateStats compare(const std::vector<Experience>& rows) {
    const auto pass = [&](Activations* activations) {
      adapter.clear_gradient();
      options.activations = activations;
      return accumulate_gradient(backend, model, adapter, ClippedPolicy{}, rows, options);
    };
    const UpdateStats plain = pass(nullptr);
    const std::vector<float> expected = download(backend, adapter.gradient());
    CHECK(std::ranges::count(expected, 0) < std::ssize(expected) / 2);
    const UpdateStats kept = pass(sampler.activations());
    CHECK(download(backend, adapter.gradient()) == expected);
    CHECK(kept.loss.loss == plain.loss.loss);
    CHECK(kept.loss.log_ratio_sum == plain.loss.log_ratio_sum);
    CHECK(kept.loss.entropy_sum == plain.loss.entropy_sum);
    CHECK(kept.reused_tokens + kept.computed_tokens == plain.computed_tokens);
    return kept;
  }
};

inline LoraConfig lora_for(std::uint64_t seed) {
  LoraConfig lora = with_head(3);
  lora.targets.resize(seed % 4 == 3 ? 8 : 7);
  return lora;
}

template <class B>
void check_random_rollouts(std::uint64_t seeds) {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    INFO("seed " << seed);
    const RandomStream stream = RandomStream(seed).fork(9);
    const Index budget = seed % 3 == 0 ? kAmple : 10000 + stream.below(120000, 0);
    const LoraConfig lora = lora_for(seed);
    ModelConfig config = seed % 7 == 2 ? varied_config()
                         : seed % 7 == 4 || seed % 7 == 5
                             ? family_config()
                             : small_config(3, small_layer(stream.below(2, 3) == 0));
    config.mode = static_cast<ModelMode>(stream.below(5, 5));
    Keeper<B> run({.max_sequences = 2 + static_cast<Index>(stream.below(12, 1)),
                   .prefill_tokens = 3 + static_cast<Index>(stream.below(40, 2)),
                   .kept_bytes = budget},
                  config, lora);
    run.options.loss.entropy = seed % 5 == 1 ? 0.01 : 0;
    run.options.loss.kl.coefficient = seed % 5 == 2 ? 0.1 : 0;
    run.options.micro_batch_tokens = 1 + stream.below(80, 4);
    AdamW<> optimizer({.learning_rate = 0.01});
    for (std::uint64_t step = 0; step < 2; ++step) {
      const UpdateStats stats = run.compare(run.collect(2 * seed + step));
      CHECK(run.sampler.activations()->bytes() <= budget);
      CHECK((budget < kAmple || stats.computed_tokens == 0));
      optimizer.step(run.backend, run.adapter);
    }
  }
}

TEST_CASE("training from the sampler's activations changes no bit, however many are kept") {
  check_random_rollouts<Cpu>(30);
  check_random_rollouts<Strict>(4);
}

TEST_CASE("as the budget shrinks, blocks keep only their input, and then tokens keep nothing") {
  Keeper<Cpu> whole;
  const Index tokens = whole.compare(whole.collect(1)).reused_tokens;
  const Index bytes = whole.sampler.activations()->bytes();

  Keeper<Cpu> thin({.kept_bytes = bytes / 2});
  const UpdateStats thinned = thin.compare(thin.collect(1));
  CHECK(thinned.reused_tokens == tokens);
  CHECK(thinned.recomputed_tokens >= tokens / 3);
  CHECK(whole.compare(whole.collect(2)).recomputed_tokens == 0);
  CHECK(thin.sampler.activations()->bytes() <= bytes / 2);

  Keeper<Cpu> some({.max_sequences = 3, .kept_bytes = 12000});
  some.options.micro_batch_tokens = 1;
  const UpdateStats stats = some.compare(some.collect(1));
  CHECK(stats.reused_tokens > 0);
  CHECK(stats.computed_tokens > 0);
  CHECK_THAT(error_of([] { Keeper<Cpu>({.kept_bytes = -1}); }), contains("kept_bytes is -1"));
}

TEST_CASE("the rollouts of updates that move nothing do not pile up") {
  Keeper<Cpu> run;
  AdamW<> optimizer;
  run.options.activations = run.sampler.activations();
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    std::vector<Experience> rows = run.collect(seed);
    Keeper<Cpu> fresh;
    fresh.collect(seed);
    CHECK(run.sampler.activations()->bytes() == fresh.sampler.activations()->bytes());
    CHECK(run.compare(rows).computed_tokens == 0);
    run.adapter.clear_gradient();
    for (Experience& row : rows) {
      std::ranges::fill(row.advantages, 0);
    }
    CHECK_FALSE(
        update(run.backend, run.model, run.adapter, optimizer, ClippedPolicy{}, rows, run.options)
            .optimizer.applied);
  }
}

TEST_CASE("an update notices activations that are not its own") {
  Keeper<Cpu> run;
  std::vector<Experience> rows = run.collect(5);
  const UpdateStats fresh = run.compare(rows);
  REQUIRE(fresh.computed_tokens == 0);
  CHECK(fresh.compared_tokens == 0);

  SECTION("the adapter has changed") {
    AdamW<>().step(run.backend, run.adapter);
    CHECK(run.compare(rows).reused_tokens == 0);
    CHECK(run.sampler.activations()->bytes() == 0);
  }
  SECTION("another adapter, of the same version") {
    Adapter<> other = random_adapter(run.backend, run.model, 2, {.rank = 3});
    std::swap(run.adapter, other);
    CHECK(run.compare(rows).reused_tokens == 0);
  }
  SECTION("another model") {
    run.model = random_model(run.backend, small_config(3, small_layer(false)));
    CHECK(run.compare(rows).reused_tokens == 0);
  }
  SECTION("an edited token") {
    rows[0].tokens[1] ^= 1;
    const UpdateStats stats = run.compare(rows);
    CHECK(stats.reused_tokens > 0);
    CHECK(stats.compared_tokens > 0);
    CHECK(stats.logprob_gap_max > 0);
  }
  SECTION("a micro-batch that is computed again takes its memory from them") {
    const Index bytes = run.sampler.activations()->bytes();
    rows[0].tokens[1] ^= 1;
    run.options.activation_bytes = bytes / 2;
    CHECK(run.compare(rows).reused_tokens > 0);
    CHECK(run.sampler.activations()->bytes() <= bytes / 2);
    run.options.activation_bytes = 0;
    CHECK(run.compare(rows).reused_tokens == 0);
  }
  SECTION("another last token, or another temperature, needs only the head") {
    rows[0].tokens.back() ^= 1;
    CHECK(run.compare(rows).computed_tokens == 0);
    run.options.temperature = 1;
    CHECK(run.compare(rows).computed_tokens == 0);
  }
  SECTION("replies that are not for training") {
    const Index bytes = run.sampler.activations()->bytes();
    run.sampling.for_training = false;
    CHECK(run.compare(run.collect(6)).reused_tokens == 0);
    CHECK(run.sampler.activations()->bytes() == bytes);
    run.sampling.for_training = true;
    CHECK(run.compare(run.collect(6)).computed_tokens == 0);
  }
}

TEST_CASE("evicted tokens are computed again") {
  Keeper<Cpu> small({.cache_tokens = 40, .kept_bytes = kAmple});
  const std::vector<Experience> first = small.collect(1);
  small.collect(2);
  CHECK(small.compare(first).computed_tokens > 0);
}

TEST_CASE("a row's way through the head does not depend on what other adapters need") {
  Cpu cpu;
  const Model<> model = random_model(cpu, small_config());
  Adapter<> own = random_adapter(cpu, model, 1, {.rank = 3});
  Adapter<> other = random_adapter(cpu, model, 2, GENERATE(with_head(2), LoraConfig{.rank = 2}));
  const std::vector<Token> tokens = random_tokens(RandomStream(1), 9);
  const auto gradient = [&](Index rows, bool hint) {
    std::vector<Sequence<>> sequences{{view(tokens), 1, &own}, {view(tokens), 1, &other}};
    sequences.resize(rows);
    std::vector<float> pulls(8, 0);
    pulls.resize(8 * rows, 0.5F);
    const std::vector<float> slopes(8 * rows, -1);
    own.clear_gradient();
    Pass<> pass = forward(cpu, model, sequences, {.entropy_gradient = hint});
    backward(cpu, pass, view(slopes), view(pulls));
    return download(cpu, own.gradient());
  };
  const std::vector<float> alone = gradient(1, false);
  CHECK(gradient(1, true) == alone);
  CHECK(gradient(2, false) == alone);
  CHECK(gradient(2, true) == alone);
}

}  // namespace cohort::test
