#include <map>
#include <numeric>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/strict.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

static_assert(Sampler<BatchingSampler<Cpu>>);

template <class B>
std::vector<double> rescore(B& backend, const Model<>& model, const Request<>& request,
                            Adapter<>* adapter, const Completion& completion) {
  std::vector<Token> tokens = request.prompt;
  tokens.insert(tokens.end(), completion.tokens.begin(), completion.tokens.end());
  const std::vector<float> logprobs = logprobs_of(
      backend, model,
      {{view(tokens), std::ssize(request.prompt), adapter, request.options.temperature}});
  return {logprobs.begin(), logprobs.end()};
}

TEMPLATE_TEST_CASE("a completion depends only on its request, and has the trainer's log-probs", "",
                   Cpu, Strict) {
  TestType backend;
  const auto model =
      random_model(backend, GENERATE(small_config(), varied_config(), family_config()));
  std::array adapters{random_adapter(backend, model, 1),
                      random_adapter(backend, model, 2, with_head(16))};
  const auto adapter_of = [&](Index i) { return i % 3 == 2 ? nullptr : &adapters[i % 3]; };
  std::vector<Request<>> requests;
  const bool quick = std::is_same_v<TestType, Cpu>;
  for (const std::vector<Token>& prompt : branching_tokens(5, quick ? 9 : 3, quick ? 70 : 20)) {
    const Index i = std::ssize(requests);
    requests.push_back({prompt,
                        1 + i % 4,
                        {.max_tokens = 3 + 2 * i,
                         .temperature = std::array{1.0, 0.6, 0.0, 1.7}[i % 4],
                         .top_k = i % 5 == 0 ? 20 : 0,
                         .top_p = i % 2 == 0 ? 1 : 0.8,
                         .seed = 9,
                         .repetition_penalty = i % 3 == 1 ? 1.5 : 1,
                         .presence_penalty = i % 4 == 2 ? 0.7 : 0},
                        adapter_of(i)});
  }

  std::vector<Completion> alone;
  for (Index i = 0; i < std::ssize(requests); ++i) {
    BatchingSampler sampler(backend, model);
    for (const Completion& completion : sample(sampler, {requests[i]})) {
      CHECK(completion.logprobs == rescore(backend, model, requests[i], adapter_of(i), completion));
      alone.push_back(completion);
    }
  }
  for (const SamplerOptions& options : {SamplerOptions{},
                                        {.max_sequences = 3, .prefill_tokens = 7},
                                        {.cache_tokens = 120},
                                        {.cache_tokens = 1}}) {
    BatchingSampler sampler(backend, model, options);
    for (int round = 0; round < 2; ++round) {  // the second meets what the first left in the cache
      const std::vector<Completion> together = sample(sampler, requests);
      CHECK(std::ranges::equal(together, alone, [](const Completion& a, const Completion& b) {
        return a.sample == b.sample && a.tokens == b.tokens && a.logprobs == b.logprobs;
      }));
    }
  }
}

struct SamplerFixture {
  Cpu cpu;
  Model<> model = random_model(cpu, small_config());
  BatchingSampler<Cpu> sampler{
      cpu, model, {.token_bytes = [](Token token) {
        return std::string_view("abcdefghijklmnopqrstuvwxyz").substr(token % 25, 2);
      }}};
  Request<> request{.prompt = random_tokens(RandomStream(), 20), .options = {.max_tokens = 10}};

  Completion draw() { return sample(sampler, {request}).front(); }
};

TEST_CASE_METHOD(SamplerFixture,
                 "a group's prompt is computed once, and a next turn reuses its history") {
  request.samples = 8;
  const Completion first = draw();
  const Index computed = sampler.computed_tokens();
  CHECK(computed <= 20 + 8 * 9);
  CHECK(computed > 20 + 7 * 9);

  request.prompt.insert(request.prompt.end(), first.tokens.begin(), first.tokens.end());
  request.prompt.push_back(7);
  request.options.max_tokens = 1;
  draw();
  CHECK(sampler.computed_tokens() == computed + 2);
}

TEST_CASE_METHOD(SamplerFixture, "requests join and leave between steps") {
  const Completion expected = draw();
  const Index slow =
      sampler.submit({.prompt = {1, 2, 3}, .samples = 2, .options = {.max_tokens = 50}});
  CHECK(sampler.step().empty());
  const Index quick = sampler.submit(request);
  std::vector<Completion> ended;
  while (ended.empty()) {
    ended = sampler.step();
  }
  CHECK(ended.front().ticket == quick);
  CHECK(ended.front().tokens == expected.tokens);
  CHECK(!sampler.idle());
  sampler.cancel(slow);
  CHECK(sampler.idle());
}

TEST_CASE("replies start without room for max_tokens, and pause while the cache is full") {
  Cpu cpu;
  ModelConfig config = GENERATE(small_config(1), varied_config());
  config.vocabulary = 50;
  config.context = 600;
  const auto model = random_model(cpu, config);
  const Adapter<> adapter = random_adapter(cpu, model, 1);
  const Request<> request{{1, 2, 3}, 4, {.max_tokens = 500, .ignore_eos = true}, &adapter};
  BatchingSampler roomy(cpu, model);
  const std::vector<Completion> expected = sample(roomy, {request});

  BatchingSampler tight(cpu, model, {.cache_tokens = 1100});
  tight.submit(request);
  tight.step();
  CHECK(tight.under_way().size() == 4);
  const Index cancelled = GENERATE(0, 1);
  for (Index step = 0; step < 400 && cancelled != 0; ++step) {
    tight.step();
  }
  if (cancelled != 0) {
    CHECK(tight.under_way().size() == 4);
    CHECK(tight.under_way().back()->tokens.size() < 300);
    tight.cancel(0);
    CHECK(tight.idle());
    tight.submit(request);
  }
  Index ended = 0;
  while (!tight.idle()) {
    for (const Completion& completion : tight.step()) {
      CHECK(completion.logprobs == expected[completion.sample].logprobs);
      ++ended;
    }
  }
  CHECK(ended == 4);
  CHECK(dynamic_cast<detail::TokenStore<float>&>(*tight.activations()).index.extent(0).rows <=
        1100);
  CHECK((cancelled != 0 || tight.computed_tokens() < 3 * roomy.computed_tokens() / 2));
}

TEST_CASE_METHOD(SamplerFixture, "the cache is keyed by the adapter's state") {
  Adapter<> adapter = random_adapter(cpu, model, 1);
  request.adapter = &adapter;
  const Completion before = draw();
  run(cpu, ops::Scale<float>{adapter.edit_parameters(), 2});
  adapter.set_version(5);
  const Completion after = draw();
  CHECK(after.logprobs != before.logprobs);
  CHECK(after.logprobs == rescore(cpu, model, request, &adapter, after));
  CHECK(after.policy_version == 5);

  adapter = random_adapter(cpu, model, 2);  // another adapter at the same address
  sampler.submit(request);
  sampler.step();
  run(cpu, ops::Scale<float>{adapter.edit_parameters(), 2});  // and a change in mid-reply
  std::vector<Completion> ended;
  while (!sampler.idle()) {
    ended = sampler.step();
  }
  const std::vector<double> now = rescore(cpu, model, request, &adapter, ended.front());
  CHECK(now.front() != ended.front().logprobs.front());
  CHECK(std::equal(now.begin() + 1, now.end(), ended.front().logprobs.begin() + 1));
}

TEST_CASE_METHOD(SamplerFixture, "a reply ends for each reason, with the token that ended it") {
  const std::vector<Token> free = draw().tokens;
  const auto first = [&](Index count) { return std::vector(free.begin(), free.begin() + count); };
  CHECK(draw().stop_reason == StopReason::length);

  SECTION("either of two end tokens, unless they are ignored") {
    for (const auto& ends : {std::vector{free[9], 0}, std::vector{0, free[9]}}) {
      ModelConfig config = small_config();
      config.end_tokens = ends;
      BatchingSampler ending(cpu, random_model(cpu, config));
      request.options.ignore_eos = false;
      CHECK(sample(ending, {request}).front().stop_reason == StopReason::stop);
      request.options.ignore_eos = true;
      CHECK(sample(ending, {request}).front().stop_reason == StopReason::length);
    }
  }
  SECTION("a stop token") {
    request.options.stop_tokens = {free[3]};
    CHECK(draw().tokens == first(4));
    CHECK(draw().stop_reason == StopReason::stop);
  }
  SECTION("a stop string across three tokens") {
    const auto letter = [&](Index i, int offset) {
      return static_cast<char>('a' + free[i] % 25 + offset);
    };
    request.options.stop_strings = {"?", {letter(3, 1), letter(4, 0), letter(4, 1), letter(5, 0)}};
    CHECK(draw().tokens == first(6));
  }
  SECTION("the context") {
    request.prompt.resize(92);
    CHECK(draw().tokens.size() == 4);
    CHECK(draw().stop_reason == StopReason::context);
  }
  SECTION("seeds and ids give other draws") {
    request.options.seed = 1;
    CHECK(draw().tokens != free);
    request.options.seed = 0;
    request.id = 1;
    CHECK(draw().tokens != free);
  }
}

TEST_CASE_METHOD(SamplerFixture, "draws follow the filtered distribution") {
  std::vector<std::vector<Token>> continued;
  std::vector<Sequence<>> sequences;
  for (Token next = 0; next < 1100; ++next) {
    continued.push_back({4, next});
    sequences.push_back({view(continued.back()), 1, nullptr, 0.5});
  }
  const std::vector<float> logprobs = logprobs_of(cpu, model, sequences);
  std::vector<Token> order(1100);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Token token) { return -logprobs[token]; });

  SamplingOptions options = GENERATE(SamplingOptions{}, SamplingOptions{.top_k = 7},
                                     SamplingOptions{.top_p = 0.4}, SamplingOptions{.min_p = 0.1},
                                     SamplingOptions{.top_k = 30, .top_p = 0.5, .min_p = 0.01},
                                     SamplingOptions{.top_k = 5000, .top_p = 1e-9});
  options.temperature = 0.5;
  options.max_tokens = 1;
  // The oracle: sort, and cut as transformers does.
  const auto mass_of = [&](std::size_t count) {
    return std::accumulate(
        order.begin(), order.begin() + static_cast<Index>(count), 0.0,
        [&](double sum, Token token) { return sum + std::exp(logprobs[token]); });
  };
  order.resize(options.top_k > 0 ? std::min<Index>(options.top_k, 1100) : 1100);
  const double nucleus = options.top_p * mass_of(order.size());
  while (order.size() > 1 &&
         (mass_of(order.size() - 1) >= nucleus ||
          std::exp(logprobs[order.back()] - logprobs[order[0]]) < options.min_p)) {
    order.pop_back();
  }

  constexpr Index kDraws = 4000;
  std::map<Token, double> counts;
  for (const Completion& completion : sample(sampler, {{{4}, kDraws, options}})) {
    ++counts[completion.tokens.front()];
  }
  double kept = 0;
  double worst = 0;
  for (const Token token : order) {
    const double expected = kDraws * std::exp(logprobs[token]) / mass_of(order.size());
    worst = std::max(worst, std::abs(counts[token] - expected) / std::sqrt(expected + 1));
    kept += counts[token];
  }
  CHECK(kept == kDraws);
  CHECK(worst < 4.5);

  options.temperature = 0;
  CHECK(sample(sampler, {{{4}, 1, options}}).front().tokens.front() == order.front());
}

TEST_CASE_METHOD(SamplerFixture, "bad requests are named, and cost no other request") {
  const auto error_with = [&](const SamplingOptions& options) {
    return error_of([&] { sample(sampler, {request, {{1}, 1, options}}); });
  };
  CHECK_THAT(error_with({.max_tokens = 0}), contains("max_tokens is 0"));
  CHECK_THAT(error_with({.temperature = -1}), contains("temperature is -1"));
  CHECK_THAT(error_with({.top_p = 0}), contains("top_p is 0"));
  CHECK_THAT(error_with({.min_p = NAN}), contains("min_p is nan"));
  CHECK_THAT(error_with({.stop_tokens = {1100}}), contains("stop_tokens: token id 1100"));
  CHECK_THAT(error_of([&] { sampler.submit({}); }), contains("no tokens"));
  CHECK_THAT(error_of([&] { sampler.submit({std::vector<Token>(96)}); }),
             contains("no room for a reply"));
  CHECK(sampler.idle());

  const Completion expected = draw();
  Adapter<> broken = make_lora(cpu, model);
  broken.edit_parameters()[0] = NAN;
  sampler.submit(request);
  sampler.submit({.prompt = request.prompt, .options = {.top_p = 0.5}, .adapter = &broken});
  CHECK_THAT(error_of([&] { sampler.step(); }), contains("not finite"));
  std::vector<Completion> ended;
  while (!sampler.idle()) {
    ended = sampler.step();
  }
  CHECK(ended.front().logprobs == expected.logprobs);
}

TEST_CASE("presence and frequency penalties count the reply's tokens, and not the prompt's") {
  Cpu cpu;
  const auto model = random_model(cpu, small_config());
  BatchingSampler sampler(cpu, model);
  const Index all = model.config().vocabulary;
  SamplingOptions options{.max_tokens = 40, .temperature = 0, .ignore_eos = true};
  const std::vector<Token> prompt = sample(sampler, {{{1, 2, 3}, 1, options}})[0].tokens;
  const Completion plain = sample(sampler, {{prompt, 1, options}})[0];
  options.top_logprobs = all;
  options.presence_penalty = 0.3;
  options.frequency_penalty = 0.2;
  const Completion reply = sample(sampler, {{prompt, 1, options}})[0];
  CHECK(reply.tokens != plain.tokens);
  std::map<Token, int> counts;
  for (Index t = 0; t < std::ssize(reply.tokens); ++t) {
    const auto penalised = [&](const ScoredToken& one) {
      return one.logprob - 0.2 * counts[one.token] - (counts[one.token] > 0 ? 0.3 : 0);
    };
    const auto choices = view(reply.top).slice(t * all, all);
    CHECK(std::ranges::max_element(choices, {}, penalised)->token == reply.tokens[t]);
    ++counts[reply.tokens[t]];
  }
}

}  // namespace cohort::test
