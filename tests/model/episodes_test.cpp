#include "cohort/rollout/episodes.hpp"

#include "cohort/advantage/step_wise.hpp"
#include "cohort/backend/cpu.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/update.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"
#include "text/tiny_tokenizer.hpp"

namespace cohort::test {

/// Answers two replies as a tool and as a user. A random model writes no calls of its own.
struct ThreeTurns : Environment {
  Opening open() override { return {.messages = {{"user", "Q"}}}; }

  Feedback respond(const History& history) override {
    const std::size_t turn = history.replies.size();
    return {.messages = {{turn == 1 ? "tool" : "user", history.replies.back()}}, .done = turn == 3};
  }

  RewardResult grade(const History& history) override {
    return {static_cast<double>(history.replies[0].size() + history.replies[2].size())};
  }
};

TEST_CASE("the sampler's log-probs are the trainer's through multi-turn episodes") {
  const Tokenizer tokenizer = Tokenizer::from_json(tiny_file());
  ModelConfig config = small_config();
  config.vocabulary = tokenizer.size();
  config.context = 256;
  for (Token token = 0; token < config.vocabulary; token += 3) {
    config.end_tokens.push_back(token);
  }
  Cpu cpu;
  const Model<float> model = random_model(cpu, config);
  const LoraConfig plain{.rank = 3};
  Adapter<float> adapter =
      random_adapter(cpu, model, 1, GENERATE(true, false) ? with_head(3) : plain);
  AdamW<float> optimizer({.learning_rate = 0.01});
  BatchingSampler sampler(cpu, model, {.kept_bytes = 1 << 24});
  const std::vector<EnvironmentGroup> tasks = {
      [](Index) { return std::make_unique<ThreeTurns>(); }};
  EpisodeOptions options{.context = config.context,
                         .chat = ChatRenderer(tokenizer, "chatml"),
                         .sampling = {.temperature = 0.6, .top_p = 0.8}};

  // Each token but the last goes through the decoder once, however many turns follow it.
  const Episode alone = run_episodes(sampler, &adapter, tokenizer, tasks, options)[0];
  REQUIRE(alone.turns == 3);
  CHECK(sampler.computed_tokens() == std::ssize(alone.experiences[0].tokens) - 1);

  options.runs = 3;
  CHECK(run_episodes(sampler, &adapter, tokenizer, tasks, options)[0] == alone);
  for (const bool step_wise : {false, true}) {
    options.step_wise = step_wise;
    std::vector<Experience> rows =
        experiences_of(run_episodes(sampler, &adapter, tokenizer, tasks, options));
    REQUIRE(rows.size() == (step_wise ? 9 : 3));
    REQUIRE(rows[0].policy_version == adapter.version());
    advantages(cpu, StepWiseGrpo{}, rows);
    const auto gap_of = [&](const std::vector<Experience>& given) {
      return accumulate_gradient(cpu, model, adapter, ClippedPolicy{}, given, {}).logprob_gap_max;
    };
    CHECK(gap_of(rows) == 0);
    std::vector<Experience> unmarked = rows;
    unmarked[0].temperature.reset();
    CHECK(gap_of(unmarked) > 0);

    // The sampler drew nothing at the tools' tokens, so only the head's rows there are computed.
    const auto gradient_with = [&](Activations* activations) {
      adapter.clear_gradient();
      const UpdateStats stats =
          accumulate_gradient(cpu, model, adapter, ClippedPolicy{}, rows,
                              {.temperature = 0.6, .activations = activations});
      CHECK((stats.computed_tokens == 0) == (activations != nullptr));
      return download(cpu, adapter.gradient());
    };
    CHECK(gradient_with(sampler.activations()) == gradient_with(nullptr));
    adapter.clear_gradient();
    const UpdateStats stats =
        update(cpu, model, adapter, optimizer, ClippedPolicy{}, rows, {.temperature = 0.6});
    CHECK(stats.logprob_gap_max == 0);
    CHECK(stats.optimizer.applied);
  }
}

}  // namespace cohort::test
