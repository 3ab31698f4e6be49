#include "cohort/advantage/pipeline.hpp"
#include "support/algorithms.hpp"

namespace cohort::test {
namespace {

struct AboveLevel {
  double level = 0;

  void fields(auto& visit) { visit("level", level); }
  Needs needs() const { return {.greedy_reward_keys = {"mine"}}; }

  void operator()(const Group& group, View<double> out) const {
    for (Index i = 0; i < out.size(); ++i) {
      out[i] = group.rewards[i] - level;
    }
  }
};

struct Bonus {
  double amount = 1;

  void fields(auto& visit) { visit("amount", amount); }
  Needs needs() const { return {.teacher_logprobs = true}; }

  void operator()(Rows& rows) const {
    for (Experience& row : rows) {
      adjust_reward(row, 1, amount);
    }
  }
};

}  // namespace

TEST_CASE("a user's own operators and estimator are chosen by name, and say what they need") {
  Serial backend;
  const auto own_operators = operators()
                                 .add("bonus", Bonus{})
                                 .add("drop_last", [](auto& rows) { rows.pop_back(); })
                                 .add("watch", AnyOperator([](Rows&) {}, {.old_logprobs = true}));
  const auto own_estimators = estimators().add("above", AboveLevel{});
  const Pipeline pipeline =
      pipeline_by_name(backend, {"bonus:amount=2", "drop_last", "watch", "above:level=0.5"},
                       own_operators, own_estimators);
  CHECK(pipeline.needs() ==
        Needs{.old_logprobs = true, .teacher_logprobs = true, .greedy_reward_keys = {"mine"}});

  Rows rows = rewarded({1, 3, 5});
  CHECK(pipeline(rows).at("above/rows") == 2);
  REQUIRE(rows.size() == 2);
  CHECK(rows[0].advantages.at(0) == 2.5);
  CHECK(rows[1].advantages.at(0) == 4.5);
  advantages(backend, estimator_by_name("above", own_estimators), rows);
  CHECK(rows[1].advantages.at(0) == 5);
  CHECK_THAT(error_of([] { estimator_by_name("above"); }), contains("unknown estimator"));
}

TEST_CASE("the library's stages say what they need") {
  Serial backend;
  const auto needs = [&](const std::vector<std::string>& stages) {
    return pipeline_by_name(backend, stages).needs();
  };
  CHECK(needs({"mask_truncated", "grpo"}) == Needs{});
  CHECK(needs({"kl_reward", "gae"}) == Needs{.reference_logprobs = true, .values = true});
  CHECK(needs({"reject"}) == Needs{.old_logprobs = true});
  CHECK(needs({"on_policy_distill"}) == Needs{.teacher_logprobs = true});
  CHECK(needs({"remax", "remax:key=a"}) == Needs{.greedy_reward_keys = {"a", "greedy_reward"}});
  CHECK(estimator_by_name("gigpo:state_key=s").needs() == Needs{.state_keys = {"s"}});
}

}  // namespace cohort::test
