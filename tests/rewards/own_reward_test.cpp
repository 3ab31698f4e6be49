#include "cohort/rollout/reward_by_name.hpp"
#include "cohort/rollout/task.hpp"
#include "support/catch.hpp"

namespace cohort::test {
namespace {

struct Brevity {
  std::size_t limit = 80;

  void fields(auto& visit) { visit("limit", limit); }
  bool operator()(const Json&, std::string_view reply) const { return reply.size() <= limit; }
};

}  // namespace

TEST_CASE("a reward may return a plain number, and one that is not finite is missing") {
  const auto graded = [](auto value) {
    const Task task{.reward = [value](const auto&, auto) { return value; }};
    return task(0)->grade({.replies = {"a"}});
  };
  CHECK(graded(0.25).value == 0.25);
  CHECK(graded(std::optional(-2.0)).value == -2);
  CHECK(graded(std::optional<double>()).failure == "the reward gave no value");
  for (const double bad : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
    CHECK(!graded(bad).value);
    CHECK(graded(bad).failure == concat("the reward is ", bad, ", which is not finite"));
  }
  CHECK(!AnyReward(std::function<double(const Json&, std::string_view)>()));
}

TEST_CASE("a user's own reward is chosen by name, also in a weighted sum") {
  const auto known =
      rewards().add("brief", Brevity{}).add("size", [](const Json&, std::string_view reply) {
        return 1.0 * reply.size();
      });
  CHECK(reward_by_name("brief", known)({}, "42").value == 1);
  const RewardResult sum = weighted_sum_by_name({{1, "math"}, {4, "brief:limit=1"}, {0.25, "size"}},
                                                known)({{"answer", 42}}, "42");
  CHECK(sum.value == 1.5);
  CHECK(sum.parts == std::map<std::string, double>{{"brief", 0}, {"math", 1}, {"size", 2}});
  CHECK_THAT(error_of([&] { known.make("size:a=1"); }), contains("takes none"));
}

}  // namespace cohort::test
