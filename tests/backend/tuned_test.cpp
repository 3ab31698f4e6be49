// That the model's ops reach Cpu's kernels, and what those keep of the generic forms.
#include <cfloat>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "cohort/backend/cpu.hpp"
#include "gpu/checks.hpp"
#include "gpu/generic_forms.hpp"
#include "support/catch.hpp"

namespace cohort::test {

/// Every generic form ends in `for_each`, and no tuned op does.
struct WatchedCpu : Cpu {
  GenericForms generic;

  template <class F>
  void for_each(Index n, F f) {
    generic.note<F>();
    Cpu::for_each(n, f);
  }
};

}  // namespace cohort::test

template <>
inline constexpr bool cohort::batch_invariant<cohort::test::WatchedCpu> = true;

namespace cohort::test {

TEST_CASE("with every option on, Cpu leaves no op generic that a kernel could speed up") {
  const std::set<std::string> allowed{
      "Fill",
      "Embed",
      "GatherRows",
      "ScatterRows",  // they only store or copy values
      "EncodeRow",
      "Pack",
      "ShrinkJacobian",
      "JacobianEnd",
      "ApplyJacobian",  // a pass over a token's hidden state
      "SoftmaxMerge",   // one number for each tile of logits, in double
      "DeltaGates",
      "DeltaGatesBackward",
      "AddSinks",           // one number for each head
      "DeltaKeysBackward",  // compilers vectorise it
      "ChooseExperts",
      "WeighExperts",
      "WeighExpertsBackward",
      "SortPairs",
      "NarrowGroups",
      "Sample"};  // a walk through the logits that stops at the draw
  WatchedCpu cpu;
  ModelConfig experts = experts_config();
  std::get<ExpertsSpec>(experts.layers[2].mlp).form =
      ExpertsSpec::Form::qwen;  // clamping is generic
  for (ModelConfig config : {varied_config(), family_config(), hybrid_config(), experts}) {
    for (const ModelMode mode :
         {ModelMode::fp32, ModelMode::bf16, ModelMode::int16, ModelMode::int8, ModelMode::int4}) {
      config.mode = mode;
      outcome_on(cpu, config, 12);
      rollout_on(cpu, config);
    }
  }
  CAPTURE(cpu.generic.without(allowed));
  CHECK(cpu.generic.without(allowed).empty());

  std::vector<double> values(1);  // only float is tuned, so this must be noticed
  run(cpu, ops::Scale<double>{view(values), 2});
  CHECK(cpu.generic.without(allowed) == std::set<std::string>{"Scale"});
}

TEST_CASE("a head with a softcap goes backward through its Jacobians") {
  ModelConfig config = small_config(1);
  config.logit_softcap = 2;
  WatchedCpu cpu;
  const Outcome outcome = rollout_on(cpu, config);
  CHECK(cpu.generic.has("ApplyJacobian"));
  CHECK(relative_error(outcome.gradients, rollout_on_serial(config).gradients) < 1e-5);
}

TEST_CASE("Cpu's sums, scaling and RoPE have the bits of the generic forms") {
  const auto observe = [](auto backend) {
    detail::Rig<decltype(backend), float> rig(backend);
    detail::row_cases(rig, 7, 37);
    std::erase_if(rig.observations, [](const detail::Observation& one) {
      return !std::set<std::string>{"Scale", "Add", "SumRows", "Rope"}.contains(one.op);
    });
    REQUIRE(rig.observations.size() >= 4);
    return rig.observations;
  };
  CHECK((observe(Cpu()) == observe(Serial())));
}

TEST_CASE("Cpu's softcap is right to a few roundings, however small or large a logit is") {
  std::vector<float> logits{NAN, 0, INFINITY, -INFINITY, FLT_MAX};
  for (int i = -6000; i < 1000; ++i) {
    logits.push_back(std::exp(static_cast<float>(i) / 100) * (i % 2 == 0 ? 1.0F : -1.0F));
  }
  std::vector<float> capped(logits.size());
  Cpu cpu;
  run(cpu, ops::Softcap<float>{as_matrix(view(logits), std::ssize(logits)), 30,
                               as_matrix(view(capped), std::ssize(logits))});
  CHECK(std::isnan(capped[0]));
  for (std::size_t i = 1; i < logits.size(); ++i) {
    const double exact = 30 * std::tanh(logits[i] / 30.0);
    INFO(logits[i]);
    REQUIRE(std::abs(capped[i] - exact) <= 3 * FLT_EPSILON * std::abs(exact));
    REQUIRE(std::abs(capped[i]) <= 30);
  }
}

}  // namespace cohort::test
