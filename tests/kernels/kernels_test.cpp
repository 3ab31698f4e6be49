// The CUDA kernels' bodies, on the CPU, against the generic ops.
#include "../../bench/gpu.hpp"
#include "gpu/checks.hpp"
#include "gpu/overrides.hpp"
#include "kernels/emulated.hpp"
#include "support/catch.hpp"

namespace cohort::test {

struct DerivedGpu : Emulated {
  void run(const ops::Fill<int>&);
};

static_assert(has_every_kernel<Emulated>() && has_every_kernel<DerivedGpu>());

// A backend that replaces some ops gets the calls that the joined ones would have kept from it.
static_assert(overrides<Emulated, ops::Project<float>> &&
              !overrides<DerivedGpu, ops::Project<float>>);

TEST_CASE("the kernels pass the conformance kit, and their own edge cases") {
  Emulated gpu;
  for (const ConformanceReport& report :
       {check_conformance(gpu), check_edges(gpu), check_bf16_attention(gpu)}) {
    INFO(report.summary());
    CHECK(report.passed());
  }
  CHECK(runtime_of(gpu).memory.live_blocks() == 0);
}

TEST_CASE("no result depends on the size of tiles, or on the order of blocks, warps or lanes") {
  Emulated forwards;
  Emulated backwards;
  runtime_of(backwards).reversed = true;
  runtime_of(backwards).multiprocessors = 1;  // which any tile keeps busy
  CHECK((detail::observe_ops<float>(forwards) == detail::observe_ops<float>(backwards)));
  CHECK((observe_edges(forwards) == observe_edges(backwards)));
  CHECK((observe_bf16_attention(forwards) == observe_bf16_attention(backwards)));
}

void check_agreement(const Outcome& found, const Outcome& expected, double bound = 2e-5) {
  CHECK(relative_error(found.logprobs, expected.logprobs) < bound);
  CHECK(relative_error(found.entropies, expected.entropies) < bound);
  CHECK(relative_error(found.gradients, expected.gradients) < 5 * bound);
}

TEST_CASE("with every option on, the model has its kernels and agrees with Serial") {
  Emulated gpu;
  // Two bf16 terms keep 16 bits of an activation, and these models have more layers to lose them
  // in. A router's error also reaches all of its experts' outputs.
  for (const auto& [config, bound] : {std::pair(varied_config(), 6e-5),
                                      {family_config(), 6e-5},
                                      {hybrid_config(), 6e-5},
                                      {experts_config(), 1.2e-4}}) {
    check_agreement(outcome_on(gpu, config, 24), outcome_on_serial(config, 24), bound);
    check_agreement(rollout_on(gpu, config), rollout_on_serial(config), bound);
  }
  CHECK(queue_of(gpu).graph_launches() >= 2);

  // The generic forms of these already have a thread for each value, or have few values.
  const std::set<std::string> allowed{
      "Swiglu",     "SwigluBackward",     "Fill",     "Scale",        "Convolve",
      "DeltaGates", "DeltaGatesBackward", "AddSinks", "WeighExperts", "WeighExpertsBackward",
      "SortPairs",  "NarrowGroups"};
  const GenericForms& generic = runtime_of(gpu).generic;
  CAPTURE(generic.without(allowed));
  CHECK(generic.without(allowed).empty());
  CHECK(generic.has("Swiglu"));
}

TEST_CASE("the model through the kernels agrees with Serial, forward and backward") {
  const Outcome expected = outcome_on_serial(small_config(), 40);
  Emulated gpu;
  check_agreement(outcome_on(gpu, small_config(), 40), expected);

  Emulated rounding({.round_activations = true});
  const double error =
      relative_error(outcome_on(rounding, small_config(), 40).gradients, expected.gradients);
  CHECK((error > 1e-4 && error < 5e-2));
}

TEST_CASE("in bf16 and int8 the model is near Serial's, and its cache takes half the room") {
  ModelConfig config = varied_config();
  config.mode = GENERATE(ModelMode::bf16, ModelMode::int8);
  INFO(name_of(config.mode));
  Emulated gpu;
  const Outcome found = outcome_on(gpu, config, 24);
  const Outcome expected = outcome_on_serial(config, 24);
  check_agreement(found, expected, 1e-2);
  CHECK(relative_error(found.logprobs, expected.logprobs) > 1e-4);

  BatchingSampler sampler(gpu, random_model(gpu, config));
  sample(sampler, {{.prompt = {1, 2}, .options = {.max_tokens = 1}}});
  const auto& store = dynamic_cast<detail::TokenStore<float>&>(*sampler.activations());
  for (const auto& [name, state] : store.cache.state(1)) {
    CHECK((state.full.empty() && std::get<detail::Matrix<bf16>>(state.halves).columns() == 20));
  }
}

TEST_CASE("whole steps run through the kernels, with decoding replayed from graphs") {
  Emulated gpu;
  const Training found = train_on(gpu, small_config(), 2);
  const Training expected = train_on_serial(small_config(), 2);
  CHECK(found.rewards == expected.rewards);
  CHECK(relative_error(found.parameters, expected.parameters) < 2e-2);
  CHECK(found.logprob_gap == 0);
  CHECK(queue_of(gpu).graph_launches() >= 6);  // of 14 decoding steps

  Emulated plain({.graphs = false});
  CHECK(train_on(plain, small_config(), 2).parameters == found.parameters);
  CHECK(queue_of(plain).graph_launches() == 0);
}

TEST_CASE("the gpu benchmark's steps run, at a tiny size, and soon replay every decoding step") {
  Emulated gpu;
  bench::StepShape shape = bench::gpu_shape(0);
  shape.prompts = 1;
  shape.prompt_tokens = 9;
  shape.samples = 2;
  shape.new_tokens = 6;
  const bench::StepTime time = bench::time_step(gpu, random_model(gpu, small_config()), shape);
  CHECK(time.logprob_gap == 0);
  CHECK(queue_of(gpu).graph_launches() >= 3 * 5);
}

TEST_CASE("no layer waits for the host") {
  const auto round_trips = [](Index layers) {
    const ModelConfig config = small_config(layers);
    Emulated gpu;
    const Model<> model = random_model(gpu, config);
    Adapter<> adapter = random_adapter(gpu, model, 1);
    const Index before = runtime_of(gpu).counts.waits;
    BatchingSampler sampler(gpu, model);
    sample(sampler, {{.prompt = {1, 2}, .options = {.max_tokens = 2}, .adapter = &adapter}});
    const std::vector<Token> tokens{1, 2, 3};
    const std::vector<Sequence<>> sequences{{view(tokens), 1, &adapter}};
    Pass<> pass = forward(gpu, model, sequences);
    backward(gpu, pass, pass.logprobs());
    return runtime_of(gpu).counts.waits - before;
  };
  CHECK(round_trips(1) == round_trips(3));
}

TEST_CASE("a draw is in range whatever the logits hold") {
  Emulated gpu;
  const float logit = GENERATE(NAN, INFINITY, -INFINITY);
  const std::vector<ops::Draw> draws{{.uniform = 0.9}, {.greedy = true}, {0.9, false, 5, 0.5, 0.1}};
  detail::Rig<Emulated, float> rig(gpu);
  const auto logits = as_matrix(rig.place(std::vector<float>(3 * 1100, logit)), 1100);
  const auto tiles = as_matrix(rig.place(std::vector<ops::SoftmaxSums<float>>(6)), 2);
  const auto rows = rig.place(std::vector<ops::SoftmaxRow<float>>(3));
  const View<float> inverses = rig.vector(3, 1, 2);
  const View<Token> tokens = rig.place(std::vector<Token>(3, -1));
  run(gpu, ops::SoftmaxTiles<float>{logits, inverses, tiles});
  run(gpu, ops::SoftmaxMerge<float>{tiles, inverses, rows});
  run(gpu, ops::Sample<float>{logits, tiles, rows, inverses, rig.place(draws), tokens});
  for (const Token token : download(gpu, tokens)) {
    CHECK((token >= 0 && token < 1100));
  }
}

}  // namespace cohort::test
