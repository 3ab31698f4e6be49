#include "cohort/rollout/reward_by_name.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {

TEST_CASE("what a Python function logs, or returns beside its score, becomes parts") {
  const Scratch scratch;
  const std::string file = scratch.write("own.py", R"(
def size(completions, bonus, log_extra, log_metric):
    log_extra("half", [len(text) / 2 for text in completions])
    log_extra("text", completions)
    log_metric("count", len(completions))
    return [len(text) + extra for text, extra in zip(completions, bonus)]

def right(solution_str, ground_truth):
    return {"score": 2 * (solution_str == ground_truth), "acc": True, "pred": "7"}
)");
  const AnyReward sum = weighted_sum_by_name({{1, file + ":size"}, {10, file + ":right"}});
  const Json row{{"bonus", 0.5}, {"answer", "abc"}};
  const std::vector<RewardResult> results = sum.score_batch({{row, "a"}, {row, "abc"}});
  CHECK(results[0].value == 1.5);
  CHECK(results[1].parts ==
        std::map<std::string, double>{
            {"size", 3.5}, {"size/half", 1.5}, {"size/count", 2}, {"right", 2}, {"right/acc", 1}});
  CHECK(sum(row, "abc").value == 23.5);
}

TEST_CASE("a name that is known is not taken for a Python file") {
  const RewardResult result = weighted_sum_by_name({{1, "regex:main.py:7"}})({}, "at main.py:7");
  CHECK(result.parts == std::map<std::string, double>{{"regex", 1}});
  const auto known = rewards().add("own.py", [](const Json&, std::string_view) { return 3.0; });
  CHECK(reward_by_name("own.py", known)({}, "").value == 3);
}

}  // namespace cohort::test
