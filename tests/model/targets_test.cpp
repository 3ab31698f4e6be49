#include <numeric>

#include "cohort/backend/cpu.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

struct TargetsFixture {
  Cpu cpu;
  Model<> model = random_model(cpu, small_config());
  Adapter<> adapter = random_adapter(cpu, model, 4);
  std::vector<Token> tokens = random_tokens(RandomStream(1), 70);

  /// The first `length` tokens and then `next`.
  std::vector<Token> branch(Index length, Token next) const {
    std::vector<Token> row(tokens.begin(), tokens.begin() + length);
    row.push_back(next);
    return row;
  }

  float logprob(Index length, Token next, double temperature = 1) {
    const std::vector<Token> row = branch(length, next);
    return logprobs_of(cpu, model, {{view(row), length, &adapter, temperature}})[0];
  }

  std::vector<float> gradient(const std::vector<Sequence<>>& rows, const std::vector<float>& d) {
    adapter.clear_gradient();
    Pass<> pass = forward(cpu, model, rows);
    backward(cpu, pass, view(d));
    return download(cpu, adapter.gradient());
  }
};

TEST_CASE_METHOD(TargetsFixture, "targets score and train as one sequence for each would") {
  const Index columns = GENERATE(1, 3);
  tokens.resize(9);
  std::vector<Token> targets = random_tokens(RandomStream(2), 7 * columns);
  targets[1] = -1;
  targets[4] = targets[3];
  std::fill(targets.end() - 2 * columns, targets.end() - columns, -1);
  const Sequence<> sequence{.tokens = view(tokens),
                            .prompt_length = 3,
                            .adapter = &adapter,
                            .targets = as_matrix(view(std::as_const(targets)), columns)};

  std::vector<std::vector<Token>> branches;
  branches.reserve(targets.size());
  std::vector<Sequence<>> separate;
  std::vector<float> expected, slopes, separate_slopes;
  for (Index i = 0; i < std::ssize(targets); ++i) {
    const Index length = 3 + i / columns;
    expected.push_back(targets[i] < 0 ? 0 : logprob(length, targets[i]));
    slopes.push_back(targets[i] < 0 ? NAN : static_cast<float>(i % 5) - 1.5F);
    if (targets[i] >= 0) {
      separate.push_back(
          {view(branches.emplace_back(branch(length, targets[i]))), length, &adapter});
      separate_slopes.push_back(slopes.back());
    }
  }
  CHECK(logprobs_of(cpu, model, {sequence}) == expected);
  CHECK(relative_error(gradient({sequence}, slopes), gradient(separate, separate_slopes)) < 1e-5);

  targets[0] = 1100;
  CHECK_THROWS_AS(logprobs_of(cpu, model, {sequence}), InputError);
}

TEST_CASE_METHOD(TargetsFixture, "the sampler reports the likeliest tokens, with forward's bits") {
  tokens.resize(12);
  BatchingSampler sampler(cpu, model);
  const Completion completion =
      sample(sampler,
             {{tokens, 1, {.max_tokens = 2, .temperature = 0.7, .top_logprobs = 4}, &adapter}})[0];
  REQUIRE(completion.top.size() == 8);

  std::vector<Token> all(1100);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<float> logprobs = logprobs_of(
      cpu, model,
      {{view(tokens), 12, &adapter, 0.7, false, as_matrix(view(std::as_const(all)), 1100)}});
  std::ranges::sort(all, {}, [&](Token token) { return std::pair(-logprobs[token], token); });
  for (Index i = 0; i < 4; ++i) {
    CHECK(completion.top[i] == ScoredToken{all[i], logprobs[all[i]]});
  }
}

TEST_CASE_METHOD(TargetsFixture, "the sampler scores a prompt, cached or not") {
  PromptScoring scoring{.from = 2, .top = 2, .draws = 3};
  for (Index position = 2; position < 70; ++position) {
    scoring.targets.push_back(std::vector<Token>(position % 2, static_cast<Token>(position)));
  }
  const Request<> request{tokens, 2, {.max_tokens = 1, .temperature = 0}, &adapter, 0, scoring};
  BatchingSampler sampler(cpu, model);
  const std::vector<Completion> first = sample(sampler, {request});
  const PromptScores& scores = first[0].prompt;
  const std::vector<float> expected = logprobs_of(cpu, model, {{view(tokens), 2, &adapter}});
  CHECK(scores.logprobs == std::vector<double>(expected.begin(), expected.end()));
  CHECK(first[1].prompt.logprobs.empty());
  REQUIRE(scores.targets.size() == 34);
  CHECK(scores.targets.back() == logprob(69, 69));
  REQUIRE(scores.top.size() == 2 * 68);
  CHECK(scores.top.back().logprob == logprob(69, scores.top.back().token));
  REQUIRE(scores.drawn.size() == 3 * 68);
  CHECK(scores.drawn.back() == scores.top[2 * 67]);  // greedy draws

  const Completion again = sample(sampler, {request})[0];
  CHECK(first[0].cached_tokens == 0);
  CHECK(again.cached_tokens == 70);
  CHECK(again.prompt.top == scores.top);
}

}  // namespace cohort::test
