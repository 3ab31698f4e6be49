// Estimators and operators against verl, Trinity-RFT and TRL.
#include "cohort/advantage/pipeline.hpp"
#include "support/algorithms.hpp"

namespace cohort::test {
namespace {

std::vector<double> outcome(const Rows& rows, const std::string& key) {
  if (key == "action_mask") {
    return gather<double>(rows, full_action_mask).values();
  }
  for (const detail::FloatField& field : detail::kFloatFields) {
    if (key == field.name) {
      return gather<double>(rows, field.member).values();
    }
  }
  std::vector<double> values;
  for (const Experience& row : rows) {
    values.push_back((key == "kept" ? find_number(row, "index") : row.reward).value());
  }
  return values;
}

}  // namespace

COHORT_TEST_ON_EACH_BACKEND("estimators and operators give what the peers give") {
  TestType backend;
  const Json fixture = algorithm_fixture("advantages");
  std::string all;
  for (const Json& one : fixture["cases"]) {
    INFO(one["peer"].dump() << " against " << one["ops"].dump());
    Rows rows = fixture_rows(fixture, one);
    const auto ops = one["ops"].get<std::vector<std::string>>();
    const Metrics metrics = pipeline_by_name(backend, ops)(rows);
    int compared = 0;
    for (const char* key :
         {"advantages", "returns", "token_rewards", "action_mask", "rewards", "kept"}) {
      if (one.contains(key)) {
        INFO(key);
        CHECK(worst_gap(outcome(rows, key), doubles(one[key])) < 1e-5);
        ++compared;
      }
    }
    CHECK(compared > 0);
    const Json expected = one.value("metrics", Json::object());
    for (const auto& metric : expected.items()) {
      CHECK(std::abs(metrics.at(metric.key()) - metric.value().get<double>()) < 1e-6);
    }
    all += " " + Spec(ops.at(0)).name() + " ";
  }
  for (const std::string_view name : estimators().names()) {
    CHECK_THAT(all, contains(concat(" ", name, " ")));
  }
}

}  // namespace cohort::test
