#include "cohort/backend/cpu.hpp"
#include "cohort/backend/strict.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {
namespace {

/// Widths of whole blocks, as in real models, or of none.
ModelConfig config_in(ModelMode mode, bool whole) {
  ModelConfig config = small_config(2, small_layer(true, whole ? 416 : 38));
  config.mode = mode;
  config.context = 400;
  config.hidden = whole ? 160 : 21;
  return config;
}

struct Results {
  std::vector<float> logprobs;
  std::vector<float> gradient;
};

template <class B>
Results results_on(B& backend, const ModelConfig& config) {
  const Model<> model = random_model(backend, config);
  Adapter<> adapter = random_adapter(backend, model, 1);
  const std::vector<Token> tokens = random_tokens(RandomStream(2), 20);
  Pass<> pass = forward(backend, model, std::vector<Sequence<>>{{view(tokens), 1, &adapter}});
  Results results{download(backend, pass.logprobs()), {}};
  const Buffer<float> slopes = upload(backend, std::vector<float>(results.logprobs.size(), 1));
  backward(backend, pass, view(slopes));
  results.gradient = download(backend, adapter.gradient());
  return results;
}

}  // namespace

TEST_CASE("in each mode, a batch of samples has the trainer's log-probs") {
  const ModelMode mode = GENERATE(ModelMode::fp32, ModelMode::bf16, ModelMode::int16,
                                  ModelMode::int8, ModelMode::int4);
  const ModelConfig config = config_in(mode, GENERATE(true, false));
  INFO(name_of(mode) << ", width " << config.hidden);
  Cpu cpu({.threads = 3});
  Cpu alone({.threads = 1});
  const Model<> model = random_model(cpu, config);
  Adapter<> adapter = random_adapter(cpu, model, 1);
  // Prompts that end before, at and after the place where attention's sums are cut.
  for (const auto& [length, samples] : {std::pair{20, 1}, {126, 3}, {128, 13}, {270, 5}}) {
    const Request<> request{
        random_tokens(RandomStream(length), length), samples, {.max_tokens = 5}, &adapter};
    BatchingSampler sampler(cpu, model);
    for (const Completion& completion : sample(sampler, {request})) {
      std::vector<Token> tokens = request.prompt;
      tokens.insert(tokens.end(), completion.tokens.begin(), completion.tokens.end());
      const auto scored = logprobs_of(alone, model, {{view(tokens), length, &adapter}});
      CHECK(std::ranges::equal(scored, completion.logprobs));
    }
  }
}

TEST_CASE("a mode is near fp32 but not the same, and is its generic form on Cpu") {
  const auto [mode, most] =
      GENERATE(std::pair(ModelMode::int16, 1e-3), std::pair(ModelMode::bf16, 2e-2),
               std::pair(ModelMode::int8, 2e-2), std::pair(ModelMode::int4, 1e-1));
  INFO(name_of(mode));
  Cpu cpu;
  Strict strict;
  const Results exact = results_on(cpu, config_in(ModelMode::fp32, false));
  const Results found = results_on(cpu, config_in(mode, false));
  CHECK(relative_error(found.logprobs, exact.logprobs) > most / 200);
  CHECK(relative_error(found.logprobs, exact.logprobs) < most);
  CHECK(relative_error(found.gradient, exact.gradient) < 5 * most);
  // One rounding that goes the other way is as large as the mode's own error.
  const double tolerance = std::min(most, 2e-2);
  const Results generic = results_on(strict, config_in(mode, false));
  CHECK(relative_error(found.logprobs, generic.logprobs) < tolerance);
  CHECK(relative_error(found.gradient, generic.gradient) < tolerance);
}

TEST_CASE("modes go by their names") {
  CHECK(mode_by_name(name_of(ModelMode::int8)) == ModelMode::int8);
  CHECK_THAT(error_of([] { mode_by_name("q4"); }),
             contains("'q4'") && contains("fp32, bf16, int16, int8 or int4"));
}

}  // namespace cohort::test
