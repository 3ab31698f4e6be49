#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/cpu.hpp"
#include "cohort/backend/strict.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/loss/supervised.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/checkpoint.hpp"
#include "cohort/train/score.hpp"
#include "cohort/train/update.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

/// A whole run that teaches a model to prefer low token ids.
template <class B>
struct Run {
  B backend;
  Model<> model = random_model(backend, small_config());
  Adapter<> adapter = make_lora(backend, model, with_head(4));
  AdamW<> optimizer{{.learning_rate = 0.02, .epsilon = 1e-5, .weight_decay = 0.01}};
  BatchingSampler<B> sampler{backend, model};
  UpdateOptions options{.micro_batch_tokens = 60};
  double reward_mean = 0;

  explicit Run(B given = B()) : backend(std::move(given)) {}

  std::vector<Experience> collect() {
    const auto step = static_cast<std::uint64_t>(adapter.version());
    std::vector<Request<>> requests;
    for (const std::vector<Token>& prompt : branching_tokens(step, 4, 24)) {
      requests.push_back({prompt,
                          4,
                          {.max_tokens = 6, .temperature = 0.7, .top_p = 0.9, .seed = step},
                          &adapter,
                          requests.size()});
    }
    std::vector<Experience> rows;
    reward_mean = 0;
    for (const Completion& completion : sample(sampler, requests)) {
      rows.push_back(make_experience({.task = completion.ticket, .run = completion.sample},
                                     requests[completion.ticket].prompt, completion));
      const auto low =
          std::ranges::count_if(completion.tokens, [](Token token) { return token < 300; });
      rows.back().reward = static_cast<double>(low) / 6;
      reward_mean += static_cast<double>(low) / 6 / 16;
    }
    advantages(backend, Grpo{}, rows);
    return rows;
  }

  UpdateStats step() {
    return update(backend, model, adapter, optimizer, ClippedPolicy{}, collect(), options);
  }

  std::vector<float> train(int steps) {
    for (int i = 0; i < steps; ++i) {
      const UpdateStats stats = step();
      CHECK(stats.logprob_gap_max == 0);
    }
    return download(backend, adapter.parameters());
  }

  std::vector<float> gradient(const std::vector<Experience>& rows) {
    adapter.clear_gradient();
    accumulate_gradient(backend, model, adapter, ClippedPolicy{}, rows, options);
    return download(backend, adapter.gradient());
  }
};

TEST_CASE("a run learns, and its adapter has the same bits on any number of threads") {
  Run one(Cpu({.threads = 1}));
  one.collect();
  const double before = one.reward_mean;
  const std::vector<float> expected = one.train(30);
  CHECK(before < 0.4);
  CHECK(one.reward_mean > 0.8);
  CHECK(Run(Cpu({.threads = 2})).train(30) == expected);
}

TEST_CASE("the whole step runs on three functions, and agrees with the tuned one") {
  const std::vector<float> tuned = Run<Cpu>().train(3);
  const std::vector<float> strict = Run<Strict>().train(3);
  CHECK(relative_error(strict, tuned) < 1e-4);
}

TEST_CASE("a checkpoint resumes to the same bits") {
  const Scratch scratch;
  const auto file = scratch.path() / "checkpoint.safetensors";
  const int stop = GENERATE(0, 2);
  Run<Cpu> first;
  first.train(stop);
  save_checkpoint(first.backend, file, first.adapter, first.optimizer.state, {{"mine", 7}});

  Run<Cpu> second;
  Checkpoint<> loaded = load_checkpoint(second.backend, second.model, file);
  CHECK(loaded.state.at("mine") == 7);
  second.adapter = std::move(loaded.adapter);
  second.optimizer.state = std::move(loaded.optimizer);
  CHECK(second.train(2) == first.train(2));

  write_safetensors(file, {}, {{"cohort_checkpoint", R"({"format": 3})"}});
  CHECK_THAT(error_of([&] { load_checkpoint(second.backend, second.model, file); }),
             contains("checkpoint format 3"));
}

TEST_CASE("a step's gradient ignores row order and placeholders, and nearly ignores the split") {
  Run<Cpu> run;
  run.train(2);
  std::vector<Experience> rows = run.collect();
  run.options.loss = {.kl = {.coefficient = GENERATE(0.0, 0.1)}, .entropy = GENERATE(0.0, 0.01)};
  const std::vector<float> expected = run.gradient(rows);

  rows.push_back(
      {.tokens = {-5, 1 << 20}, .logprobs = {NAN}, .advantages = {NAN}, .placeholder = true});
  shuffle(rows, RandomStream());
  CHECK(run.gradient(rows) == expected);
  for (const Index tokens : {1, 30, 10000}) {
    run.options.micro_batch_tokens = tokens;
    CHECK(relative_error(run.gradient(rows), expected) < 1e-5);
  }
}

TEST_CASE("a step's scores are its rows', with or without a gradient and kept activations") {
  Run<Cpu> run;
  BatchingSampler sampler(run.backend, run.model, {.kept_bytes = GENERATE(0, 1 << 24)});
  std::vector<Experience> rows;
  for (const std::vector<Token>& prompt : branching_tokens(1, 4, 12)) {
    const SamplingOptions drawing{.max_tokens = 5, .top_k = 2, .top_logprobs = 1};
    const Completion reply = sample(sampler, {{prompt, 1, drawing, &run.adapter}})[0];
    rows.push_back(make_experience({.task = -std::ssize(rows)}, prompt, reply));
    std::vector<std::uint8_t> likeliest;
    for (std::size_t t = 0; t < reply.tokens.size(); ++t) {
      likeliest.push_back(reply.top[t].token == reply.tokens[t]);
    }
    rows.back().fields["likeliest"] = likeliest;
  }
  rows.insert(rows.begin() + 1, {.tokens = {1, 2}, .placeholder = true});

  const bool with_gradient = GENERATE(true, false);
  const UpdateStats stats = accumulate_gradient(run.backend, run.model, run.adapter, Sft{}, rows,
                                                {.micro_batch_tokens = 20,
                                                 .activations = sampler.activations(),
                                                 .with_gradient = with_gradient,
                                                 .with_scores = true});
  CHECK(run.adapter.gradient().empty() != with_gradient);
  REQUIRE(stats.scores.size() == 4);
  Index hits = 0;
  for (const RowScores& scores : stats.scores) {
    CHECK(scores.logprobs == rows[scores.row].logprobs);
    CHECK(TokenField(scores.likeliest) == rows[scores.row].fields.at("likeliest"));
    hits += std::ranges::count(scores.likeliest, 1);
  }
  CHECK((hits > 0 && hits < stats.loss.tokens));
}

TEST_CASE("under a steady gradient, AdamW decays and then moves as far at every step") {
  Run<Cpu> run;
  run.optimizer.options = {
      .learning_rate = 0.3, .epsilon = 1, .weight_decay = 0.1, .max_gradient_norm = 2};
  std::vector<float> expected = download(run.backend, run.adapter.parameters());
  for (int step = 0; step < 3; ++step) {
    run.adapter.edit_gradient(run.backend)[3] = 5;
    CHECK(run.optimizer.step(run.backend, run.adapter).gradient_norm == 5);
    for (float& value : expected) {
      value *= 0.97F;
    }
    expected[3] -= 0.3F * 2 / (2 + 1);  // Without their bias, both moments give the clipped 2.
    CHECK(relative_error(download(run.backend, run.adapter.parameters()), expected) < 1e-5);
  }
}

TEST_CASE("the gap is measured, not assumed") {
  Run<Cpu> run;
  std::vector<Experience> rows = run.collect();
  for (Experience& row : rows) {
    row.advantages.assign(row.advantages.size(), 0);  // such rows are checked too
  }
  rows[5].logprobs[2] += 0.25F;
  const auto gap = [&] {
    return accumulate_gradient(run.backend, run.model, run.adapter, ClippedPolicy{}, rows,
                               run.options)
        .logprob_gap_max;
  };
  CHECK(std::abs(gap() - 0.25) < 1e-6);
  rows[5].policy_version = -1;
  CHECK(gap() == 0);
  for (Experience& row : rows) {
    row.temperature = 1;
  }
  CHECK(gap() > 0.1);
}

TEST_CASE("each row is trained at the temperature that sampled it") {
  Run<Cpu> run;
  std::vector<Experience> rows = run.collect();
  CHECK(rows[0].temperature == 0.7);
  for (const double temperature : {0.0, 1.3}) {
    const Request<> request{{5, 6}, 1, {.max_tokens = 6, .temperature = temperature}, &run.adapter};
    rows.push_back(make_experience({.task = std::ssize(rows)}, request.prompt,
                                   sample(run.sampler, {request})[0]));
    rows.back().reward = 1;
    rows.back().advantages.assign(rows.back().logprobs.size(), 1);
  }
  const std::vector<std::vector<float>> scores =
      response_logprobs(run.backend, run.model, &run.adapter, rows);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    CHECK(scores[i] == rows[i].logprobs);
  }
  const UpdateStats stats =
      accumulate_gradient(run.backend, run.model, run.adapter, ClippedPolicy{}, rows, {});
  CHECK(stats.compared_tokens > 0);
  CHECK(stats.logprob_gap_max == 0);

  run.options.temperature = 0.7;
  CHECK_THAT(error_of([&] { run.gradient(rows); }), contains("sampled at temperature 0,"));
  rows.resize(16);
  const std::vector<float> expected = run.gradient(rows);
  for (Experience& row : rows) {
    row.temperature.reset();
  }
  CHECK(run.gradient(rows) == expected);
}

TEST_CASE("a step with nothing to learn, a broken gradient or a bad row changes nothing") {
  Run<Cpu> run;
  const std::vector<float> before = run.train(1);
  std::vector<Experience> rows = run.collect();
  const auto step = [&] {
    return update(run.backend, run.model, run.adapter, run.optimizer, ClippedPolicy{}, rows,
                  run.options);
  };
  SECTION("only placeholders") {
    for (Experience& row : rows) {
      row.placeholder = true;
    }
    CHECK(!step().optimizer.applied);
  }
  SECTION("equal rewards") {
    for (Experience& row : rows) {
      row.reward = 0.2;
    }
    advantages(run.backend, Grpo{}, rows);
    CHECK(!step().optimizer.applied);
  }
  SECTION("an infinite gradient") {
    run.adapter.edit_gradient(run.backend)[3] = INFINITY;
    CHECK(!step().optimizer.applied);
  }
  SECTION("a token out of range") {
    rows.back().tokens.back() = 1100;
    CHECK_THAT(error_of(step), contains("row 15: token id 1100"));
  }
  CHECK(download(run.backend, run.adapter.parameters()) == before);
  CHECK(run.adapter.gradient().empty());
  CHECK(run.optimizer.state.steps == 1);
  CHECK(run.adapter.version() == 1);
}

/// Not finite in its value or its slope, at the tokens whose advantage is 7.
struct Poisoned {
  bool in_value = false;

  template <class T>
  TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    const T poison = token.advantage == 7 ? NAN : 0;
    return {.value = token.advantage + (in_value ? poison : 0),
            .slope = token.advantage + (in_value ? 0 : poison)};
  }
};

TEST_CASE("a loss or gradient that is not finite skips the update, and names its rows") {
  const Poisoned objective{.in_value = GENERATE(true, false)};
  Run<Cpu> run;
  const std::vector<float> before = run.train(1);
  const std::vector<float> variance = download(run.backend, run.optimizer.state.variance);
  std::vector<Experience> rows = run.collect();
  std::ranges::reverse(rows);
  rows[0].placeholder = true;
  for (const Index row : {0, 2, 9}) {
    rows[row].advantages.back() = 7;
  }
  const auto step = [&] {
    return update(run.backend, run.model, run.adapter, run.optimizer, objective, rows, run.options);
  };
  const UpdateStats skipped = step();
  CHECK((skipped.faulty && !skipped.optimizer.applied));
  CHECK(skipped.faulty_rows == std::vector<Index>{2, 9});
  CHECK(download(run.backend, run.adapter.parameters()) == before);
  CHECK(download(run.backend, run.optimizer.state.variance) == variance);
  CHECK((run.optimizer.state.steps == 1 && run.adapter.gradient().empty()));

  rows[2].placeholder = rows[9].placeholder = true;
  const UpdateStats mended = step();
  CHECK((mended.optimizer.applied && !mended.faulty && mended.faulty_rows.empty()));
}

TEST_CASE("a prompt goes forward and backward once, whatever its length") {
  ModelConfig config = small_config(1);
  config.context = 400;
  Cpu cpu;
  const Model<> model = random_model(cpu, config);
  Adapter<> adapter = random_adapter(cpu, model, 1);
  const Index prompt = GENERATE(10, 33, 49, 64, 65, 390);
  std::vector<Experience> rows;
  for (Token run = 0; run < 8; ++run) {
    rows.push_back({.id = {.run = run},
                    .tokens = random_tokens(RandomStream(), prompt),
                    .prompt_length = prompt});
    rows.back().tokens.insert(rows.back().tokens.end(), 4, run);
  }
  const UpdateStats stats =
      accumulate_gradient(cpu, model, adapter, Sft{}, rows, {.micro_batch_tokens = 64});
  CHECK(stats.computed_tokens == prompt + 8 * 3);  // nothing follows a reply's last token
}

TEST_CASE("micro-batches keep a task's rows together where they fit") {
  std::vector<Experience> rows;
  for (Index i = 0; i < 9; ++i) {  // three tasks, each of 10 + 3 × 2 distinct tokens
    rows.push_back({.id = {.task = i / 3, .run = i % 3},
                    .tokens = std::vector(12, static_cast<Token>(i / 3))});
    rows.back().tokens[10] = static_cast<Token>(10 + i);
  }
  const auto sizes = [&](Index budget) {
    std::vector<const Experience*> pointers;
    for (const Experience& row : rows) {
      pointers.push_back(&row);
    }
    std::vector<std::size_t> found;
    for (const auto& batch : detail::cut_micro_batches(pointers, budget)) {
      found.push_back(batch.size());
    }
    return found;
  };
  CHECK(sizes(48) == std::vector<std::size_t>{9});
  CHECK(sizes(47) == std::vector<std::size_t>{6, 3});
  // The prompt's 10 tokens leave room for the budget after them.
  CHECK(sizes(6) == std::vector<std::size_t>{3, 3, 3});
  CHECK(sizes(5) == std::vector<std::size_t>{2, 1, 2, 1, 2, 1});
}

}  // namespace cohort::test
