#include <limits>
#include <set>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/eigen.hpp"
#include "cohort/backend/strict.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

TEMPLATE_TEST_CASE("a log-prob has the same bits alone, in any batch and in a tree", "", Cpu,
                   Strict) {
  TestType backend;
  const std::uint64_t seed = GENERATE(1, 2, 3);
  const auto model = random_model(backend,
                                  seed == 3   ? varied_config()
                                  : seed == 2 ? family_config()
                                              : small_config(),
                                  seed);
  Adapter<> first = random_adapter(backend, model, 1);
  Adapter<> second =
      random_adapter(backend, model, 2, {.rank = 17, .targets = {"o_proj", "down_proj"}});
  const auto tokens = branching_tokens(seed, 14, std::is_same_v<TestType, Cpu> ? 90 : 16);
  std::vector<Sequence<>> sequences;
  for (Index i = 0; i < std::ssize(tokens); ++i) {
    const RandomStream stream = RandomStream(seed).fork(i);
    sequences.push_back(
        {view(tokens[i]), 1 + stream.below(std::ssize(tokens[i]), 0),
         std::array<Adapter<>*, 4>{&first, &first, &second, nullptr}[stream.below(4, 1)],
         i % 3 == 0 ? 0.6 : 1});
  }
  shuffle(sequences, RandomStream(seed));

  std::vector<float> alone;
  for (const Sequence<>& sequence : sequences) {
    // A row that is scored from its start, and so has other neighbours in the head.
    Sequence<> whole = sequence;
    whole.prompt_length = 1;
    const std::vector<float> own = logprobs_of(backend, model, {whole});
    alone.insert(alone.end(), own.begin() + sequence.prompt_length - 1, own.end());
  }
  CHECK(logprobs_of(backend, model, sequences) == alone);
  CHECK(*std::max_element(alone.begin(), alone.end()) < 0);
}

TEST_CASE("a token that overflows spoils no token before it") {
  Cpu cpu;
  const Model<> model(
      cpu, small_config(), [](const std::string& name, const std::vector<Index>& shape) {
        std::vector<float> values(shape[0] * (shape.size() == 2 ? shape[1] : 1), 0.1F);
        if (name == "model.embed_tokens.weight") {
          values[9 * shape[1]] = INFINITY;
        }
        return HostTensor(values);
      });
  // Token 9 would spoil every logit through a tied head, so this looks at the hidden states.
  const auto first_state = [&](const std::vector<Token>& tokens) {
    const std::vector<Index> slots{0, 1, 2};
    detail::RowPlan<float> plan;
    plan.add_span(nullptr, view(tokens), view(slots));
    const detail::TokenRows<float> rows(cpu, model, plan);
    const auto out =
        detail::BlockPass<float>(model, rows, 0, detail::embed(cpu, weights_of(model), rows.tokens))
            .forward(cpu);
    CHECK(std::isnan(out.view()(2, 0)) == (tokens[2] == 9));
    return download(cpu, out.flat().slice(0, 2 * out.columns()));
  };
  CHECK(first_state({5, 6, 9}) == first_state({5, 6, 7}));
}

TEST_CASE("each distinct prefix is computed once") {
  Cpu cpu;
  const auto model = random_model(cpu, small_config());
  const auto tokens = branching_tokens(4, 12, 40);
  std::vector<Sequence<>> sequences;
  std::set<std::vector<Token>> prefixes;
  for (const std::vector<Token>& row : tokens) {
    sequences.push_back({.tokens = view(row)});
    for (auto end = row.begin() + 1; end != row.end(); ++end) {
      prefixes.emplace(row.begin(), end);
    }
  }
  CHECK(forward(cpu, model, sequences).computed_tokens() == std::ssize(prefixes));
}

TEST_CASE("the probabilities of all next tokens add up to 1, and give the entropy") {
  Cpu cpu;
  const auto model = random_model(cpu, small_config());
  Adapter<> adapter = random_adapter(cpu, model, 1);
  std::vector<std::vector<Token>> tokens;
  std::vector<Sequence<>> sequences;
  for (Token next = 0; next < model.config().vocabulary; ++next) {
    tokens.push_back({5, 6, next});
    sequences.push_back({view(tokens.back()), 2, &adapter, 0.5});
  }
  const Pass<> pass = forward(cpu, model, sequences);
  double sum = 0;
  double entropy = 0;
  for (const float logprob : pass.logprobs()) {
    sum += std::exp(logprob);
    entropy -= std::exp(logprob) * logprob;
  }
  CHECK(std::abs(sum - 1) < 1e-5);
  CHECK(std::abs(pass.entropies()[7] - entropy) < 1e-4);
}

/// Rows that branch, with a weight on each log-prob and on each entropy as the loss.
template <class T>
struct WeightedRows {
  std::vector<std::vector<Token>> tokens = branching_tokens(7, 6, 16);
  std::vector<Sequence<T>> sequences;
  std::vector<T> on_logprobs;
  std::vector<T> on_entropies;

  explicit WeightedRows(Adapter<T>& adapter, bool with_entropies = true) {
    for (const std::vector<Token>& row : tokens) {
      sequences.push_back({view(row), std::ssize(row) / 3 + 1, &adapter, 0.8});
      for (Index i = sequences.back().prompt_length; i < std::ssize(row); ++i) {
        on_logprobs.push_back(
            static_cast<float>(RandomStream(1).uniform(on_logprobs.size()) - 0.5));
        on_entropies.push_back(
            with_entropies ? static_cast<float>(RandomStream(2).uniform(on_logprobs.size())) : 0);
      }
    }
  }

  template <class B>
  std::vector<T> gradient(B& backend, const Model<T>& model, const ForwardOptions& options = {}) {
    Adapter<T>& adapter = *sequences.front().adapter;
    adapter.clear_gradient();
    Pass<T> pass = forward(backend, model, sequences, options);
    backward(backend, pass, view(on_logprobs), view(on_entropies));
    return download(backend, adapter.gradient());
  }
};

TEST_CASE("gradients match finite differences in double, and float agrees") {
  ModelConfig untied = small_config(2, small_layer(false));
  untied.tied_head = false;
  const ModelConfig config = GENERATE_COPY(small_config(), untied, varied_config(), family_config(),
                                           hybrid_config(), experts_config());
  EigenBackend eigen;
  const auto model = random_model<double>(eigen, config);
  // With neither an adapter on the head nor entropies in the loss, backward computes no logits.
  const bool through_logits = GENERATE(true, false);
  LoraConfig lora = with_head(3);
  lora.targets.resize(through_logits ? 8 : 7);
  Adapter<double> adapter = random_adapter(eigen, model, 3, lora);
  WeightedRows<double> rows(adapter, through_logits);
  const bool has_experts = std::ranges::any_of(
      layout_of(adapter).places, [](const auto& place) { return place.site.parameter; });
  const bool drops = GENERATE(false, true);
  const ForwardOptions options{.dropout = {drops ? 0.3 : 0, 5}};
  if (drops && has_experts) {
    CHECK_THROWS_WITH(rows.gradient(eigen, model, options), contains("experts or routers"));
    return;
  }
  const std::vector<double> gradient = rows.gradient(eigen, model, options);

  const auto loss_at = [&](double& parameter, double shift) {
    const double before = std::exchange(parameter, parameter + shift);
    const Pass<double> pass = forward(eigen, model, rows.sequences, options);
    parameter = before;
    double sum = 0;
    for (Index i = 0; i < pass.logprobs().size(); ++i) {
      sum += rows.on_logprobs[i] * pass.logprobs()[i] + rows.on_entropies[i] * pass.entropies()[i];
    }
    return sum;
  };
  const View<double> parameters = adapter.edit_parameters();
  for (const detail::LoraPlace& place : layout_of(adapter).places) {
    if (place.offset < 0) {
      continue;
    }
    const auto [a, b] = layout_of(adapter).pair(parameters, place.site, place.site.matrices() / 2);
    for (double* parameter :
         {&a(0, 0), &a(a.rows - 1, 2), &b(1, 1 % b.columns), &b(2, b.columns - 1)}) {
      INFO(detail::module_name(place.site));
      const double slope = (loss_at(*parameter, 1e-5) - loss_at(*parameter, -1e-5)) / 2e-5;
      CHECK((std::abs(slope) > 1e-6 || place.site.role == "router"));  // an expert may be idle
      CHECK(std::abs(gradient[parameter - parameters.data()] - slope) <
            1e-7 + 1e-7 * std::abs(slope));
    }
  }

  Cpu cpu;
  const auto single = random_model(cpu, config);
  Adapter<> single_adapter = random_adapter(cpu, single, 3, lora);
  CHECK(relative_error(
            WeightedRows<float>(single_adapter, through_logits).gradient(cpu, single, options),
            gradient) < 1e-5);
}

TEST_CASE("dropout's mask goes by the seed and the tokens, and by nothing else of the batch") {
  Cpu cpu({.threads = 1});
  const auto model = random_model(cpu, GENERATE(small_config(), family_config(), hybrid_config()));
  Adapter<> adapter = random_adapter(cpu, model, 3, with_head(3));
  WeightedRows<float> rows(adapter);
  ForwardOptions options{.dropout = {0.25, 1}};
  const auto logprobs = [&](const std::vector<Sequence<>>& sequences, const ForwardOptions& given) {
    return download(cpu, forward(cpu, model, sequences, given).logprobs());
  };
  std::vector<float> alone;
  for (const Sequence<>& sequence : rows.sequences) {
    std::ranges::copy(logprobs({sequence}, options), std::back_inserter(alone));
  }
  CHECK(logprobs(rows.sequences, options) == alone);
  CHECK(logprobs(rows.sequences, {}) != alone);
  CHECK(logprobs(rows.sequences, {.dropout = {0.25, 2}}) != alone);

  const std::vector<float> expected = rows.gradient(cpu, model, options);
  Cpu threaded({.threads = 3});
  options.activation_bytes = 0;
  CHECK(rows.gradient(threaded, model, options) == expected);
  CHECK_THROWS_WITH(logprobs(rows.sequences, {.dropout = {1}}), contains("dropout is 1"));
}

TEST_CASE("a backend that rounds by batch samples as it scores, and may ask to keep activations") {
  EigenBackend eigen;
  const auto model = random_model<double>(eigen, small_config());
  Adapter<double> adapter = random_adapter(eigen, model, 1);
  std::vector<Token> tokens = random_tokens(RandomStream(), 9);
  BatchingSampler sampler(eigen, model, {.kept_bytes = 1 << 24});
  const Completion reply = sample(sampler, {{tokens, 3, {.max_tokens = 5}, &adapter}})[2];
  CHECK(sampler.activations()->bytes() > 0);
  static_assert(may_reuse_activations<EigenBackend> && !batch_invariant<EigenBackend>);
  tokens.insert(tokens.end(), reply.tokens.begin(), reply.tokens.end());
  CHECK(relative_error(logprobs_of(eigen, model, {{view(tokens), 9, &adapter}}), reply.logprobs) <
        1e-12);
}

TEST_CASE("a backend that does not ask to keep activations keeps none") {
  struct Unsure : Serial {};
  Unsure backend;
  const auto model = random_model<double>(backend, small_config());
  Adapter<double> adapter = random_adapter(backend, model, 1);
  BatchingSampler sampler(backend, model, {.kept_bytes = 1 << 24});
  sample(sampler, {{random_tokens(RandomStream(), 9), 3, {.max_tokens = 5}, &adapter}});
  CHECK(sampler.activations()->bytes() == 0);
}

TEST_CASE("recomputing, threads, placeholders and other adapters change no bit of a gradient") {
  Cpu cpu({.threads = 1});
  const auto model = random_model(cpu, GENERATE(small_config(), varied_config(), family_config(),
                                                hybrid_config(), experts_config()));
  Adapter<> adapter = random_adapter(cpu, model, 3);
  WeightedRows<float> rows(adapter);
  const std::vector<float> expected = rows.gradient(cpu, model);
  CHECK(rows.gradient(cpu, model, {.activation_bytes = 0}) == expected);
  CHECK(rows.gradient(cpu, model, {.activation_bytes = 30000}) == expected);
  Cpu threaded({.threads = 3});
  CHECK(rows.gradient(threaded, model) == expected);

  Adapter<> other = random_adapter(cpu, model, 4, with_head(5));
  const std::vector<Token> rubbish{-1, 1 << 30, 5};
  for (const Sequence<>& extra :
       {Sequence<>{view(rows.tokens[4]), 1, &other}, Sequence<>{view(rows.tokens[0]), 2, nullptr},
        Sequence<>{view(rubbish), 1, &adapter, 1, true}}) {
    rows.sequences.insert(rows.sequences.begin() + 1, extra);
    const Index first = rows.sequences[0].tokens.size() - rows.sequences[0].prompt_length;
    for (std::vector<float>* weights : {&rows.on_logprobs, &rows.on_entropies}) {
      weights->insert(weights->begin() + first, extra.tokens.size() - extra.prompt_length,
                      std::numeric_limits<float>::quiet_NaN());
    }
  }
  CHECK(rows.gradient(cpu, model) == expected);
  CHECK(std::isnan(other.gradient()[0]));
}

TEST_CASE("forward and backward name what is wrong") {
  Cpu cpu;
  const auto model = random_model(cpu, small_config());
  Adapter<> adapter = make_lora(cpu, model);
  const auto error_for = [&](const std::vector<Token>& tokens, Index prompt_length = 1) {
    return error_of([&] { logprobs_of(cpu, model, {{view(tokens), prompt_length}}); });
  };
  CHECK_THAT(error_for({1, 1100}), contains("row 0: token id 1100 at position 1 is out of range"));
  CHECK_THAT(error_for({-1, 1}), contains("token id -1"));
  CHECK_THAT(error_for(std::vector<Token>(97)),
             contains("97 tokens are longer than the model's context of 96"));
  CHECK_THAT(error_for({1, 2}, 0), contains("prompt_length is 0"));
  CHECK(logprobs_of(cpu, model, {}).empty());

  const std::vector<Token> tokens{1, 2, 3};
  const std::vector<Sequence<>> sequences{{view(tokens), 1, &adapter}};
  const std::vector<float> ones{1, 1};
  Pass<> pass = forward(cpu, model, sequences);
  CHECK_THAT(error_of([&] { backward(cpu, pass, view(ones).slice(0, 1)); }),
             contains("2 are needed"));
  backward(cpu, pass, view(ones));
  CHECK_THAT(error_of([&] { backward(cpu, pass, view(ones)); }), contains("has had its backward"));
  pass = forward(cpu, model, sequences);
  adapter.edit_parameters();
  CHECK_THAT(error_of([&] { backward(cpu, pass, view(ones)); }), contains("adapter has changed"));

  ModelConfig wider = small_config();
  wider.hidden = 24;
  CHECK_THAT(error_of([&] { logprobs_of(cpu, random_model(cpu, wider), sequences); }),
             contains("a model of another shape"));
  CHECK_THAT(error_of([&] { make_lora(cpu, model, {.targets = {"proj"}}); }),
             contains("\"proj\" is no linear layer"));
  CHECK_THAT(error_of([&] { make_lora(cpu, model, {.rank = 0}); }), contains("rank is 0"));
}

}  // namespace cohort::test
