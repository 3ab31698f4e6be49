// AnyLoss and RowLoss: losses whose type is erased, the library's and a user's own.
#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/loss/row_loss.hpp"
#include "run.hpp"

namespace cohort::test {
namespace {

struct Power {
  static constexpr std::string_view name = "power";

  double exponent = 2;

  void fields(auto& visit) { visit("exponent", exponent); }
  static LossTraits traits() { return {.uses_advantages = false, .uses_ratio = false}; }
  void check() const { require(exponent >= 1, "power: exponent is ", exponent); }

  template <class T>
  TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    return {T(std::pow(-token.logprob, exponent)),
            T(-exponent * std::pow(-token.logprob, exponent - 1))};
  }
};

struct HalfListed {
  static constexpr std::string_view name = "half_listed";

  float slope = 1;
  float offset = 0;

  void fields(auto& visit) { visit("slope", slope); }

  TokenLoss<float> operator()(const PolicyToken<float>& token) const {
    return {slope * token.logprob + offset, slope};
  }
};

}  // namespace

TEMPLATE_TEST_CASE("a held loss gives the bits of the loss on the backend", "", Cpu, Strict) {
  TestType backend;
  Rows rows = with_model(random_rows(3));
  advantages(backend, Grpo{}, rows);
  const auto compare = [&](const auto& objective) {
    INFO(objective.name);
    const Rows given = loss_traits(objective).uses_pairs ? as_pairs(rows) : rows;
    const LossOptions options{.kl = {.coefficient = 0.1}, .entropy = 0.05};
    const Evaluated own = evaluate(backend, objective, given, options);
    const Evaluated held = evaluate(backend, AnyLoss(objective), given, options);
    CHECK(own.stats.loss != 0);
    CHECK(held.stats == own.stats);
    CHECK(identical_bits(held.gradient, own.gradient));
    CHECK(identical_bits(held.entropy_gradient, own.entropy_gradient));
  };
  compare(ClippedPolicy{});
  compare(Gmpo{});
  compare(Dpo{});
}

TEST_CASE("a user's loss is added to the registry, and chosen by name") {
  const Registry<AnyLoss> known = losses().add("power", Power{});
  const AnyLoss cubed = loss_by_name("power:exponent=3", known);
  CHECK(cubed.name() == "power");
  CHECK_FALSE(cubed.traits().uses_advantages);
  const std::vector<float> logprobs{-1, -2};
  std::vector<float> slopes(2);
  CHECK(RowLoss{.loss = cubed}(view(logprobs), view(slopes)) == 4.5);
  CHECK(slopes == std::vector<float>{-1.5, -6});

  CHECK_THAT(error_of([&] { known.make("power:base=2"); }), contains("its keys are exponent"));
  CHECK_THAT(error_of([] { loss_by_name("power"); }), contains("unknown loss 'power'"));
  CHECK_THAT(error_of([] { static_cast<void>(AnyLoss(Power{0})); }), contains("exponent is 0"));
}

TEST_CASE("a spec makes the same loss again, and is empty where it would not") {
  for (const std::string& name : losses().names()) {
    const AnyLoss loss = loss_by_name(name);
    CHECK(loss.name() == name);
    CHECK(loss_by_name(loss.spec()).type() == loss.type());
  }
  CHECK(AnyLoss(ClippedPolicy{.high = 0.1 + 0.2}).spec() ==
        "ppo:low=0.2,high=0.30000000000000004,dual_clip=inf");
  CHECK(loss_by_name("stable_reinforce:kl_estimator=k3").spec() ==
        "stable_reinforce:kl_coefficient=0.01,kl_estimator=k3");
  CHECK(AnyLoss(HalfListed{}).spec().empty());
}

TEST_CASE("a row's loss takes GSPO's ratio over the ratio mask, and trains every token") {
  const std::vector<float> logprobs{-1, -2, -3};
  std::vector<float> slopes(3);
  const RowLoss loss{.loss = Gspo{1, 1},
                     .options = {.aggregation = Aggregation::token_sum},
                     .ratio_mask = {0, 1, 1},
                     .old_logprobs = {-9, -2.5, -3},
                     .advantages = {1, 1, 2}};
  const double ratio = std::exp(0.25);
  CHECK(worst_gap<double>({loss(view(logprobs), view(slopes))}, {-4 * ratio}) < 1e-12);
  CHECK(worst_gap(slopes, {-ratio, -ratio, -2 * ratio}) < 1e-7);
}

TEST_CASE("a row's loss refuses what it cannot give") {
  const std::vector<float> logprobs{-1};
  std::vector<float> slopes(1);
  const auto message = [&](const RowLoss& loss) {
    return error_of([&] { loss(view(logprobs), view(slopes)); });
  };
  CHECK_THAT(message({.advantages = {1e39}}), contains("not finite"));
  CHECK_THAT(message({.advantages = {1, 1}}), contains("advantages has 2 values"));
  CHECK_THAT(message({.ratio_mask = {1, 1}, .advantages = {1}}), contains("ratio_mask has 2"));
  CHECK_THAT(message({.loss = HalfListed{}, .advantages = {1}}), contains("float alone"));
}

}  // namespace cohort::test
