// Losses and their gradients against verl, Trinity-RFT and TRL.
#include "cohort/loss/value.hpp"
#include "run.hpp"

namespace cohort::test {
namespace {

LossOptions options_of(const Json& one, const Rows& rows) {
  LossOptions options{.max_length = one.value("max_length", 0),
                      .kl = kl_by_name(one.value("kl", "k3")),
                      .entropy = one.value("entropy", 0.0),
                      .correction = correction_by_name(one.value("correction", "none")),
                      .scale = one.value("scale", 1.0)};
  if (one.contains("aggregation")) {
    options.aggregation = aggregation_by_name(one["aggregation"].get<std::string>());
  }
  if (one.contains("entropy_aggregation")) {
    options.entropy_aggregation = aggregation_by_name(one.value("entropy_aggregation", ""));
  }
  if (one.value("normalize", false)) {
    options.correction.divisor = weight_moments(options.correction, rows).mean;
  }
  return options;
}

void check_case(const Json& one, const Evaluated& ours, double tolerance) {
  const double gap = worst_gap(ours.gradient, doubles(one["gradient"]));
  if (one.value("differs", false)) {
    CHECK((gap > 1e-3 && gap < 10));
    return;
  }
  CHECK(gap < tolerance);
  CHECK(worst_gap(ours.entropy_gradient, doubles(one.value("entropy_gradient", Json::array()))) <
        tolerance);
  const std::map<std::string, double> figures{
      {"value", ours.stats.loss},
      {"clip_fraction", ours.stats.clip_fraction()},
      {"policy_kl", ours.stats.policy_kl()},
      {"reference_kl", ours.stats.reference_kl()},
      {"effective_sample_size", ours.stats.effective_sample_size()}};
  for (const auto& figure : figures) {
    if (one.contains(figure.first)) {
      INFO(figure.first);
      CHECK(worst_gap<double>({figure.second}, {one[figure.first].get<double>()}) < tolerance);
    }
  }
}

template <class T, class B>
void check_losses(B& backend, double tolerance) {
  const Json fixture = algorithm_fixture("losses");
  std::string all;
  for (const Json& one : fixture["cases"]) {
    if (!one.contains("loss")) {
      continue;
    }
    INFO(one.dump().substr(0, 220));
    const auto name = one["loss"].get<std::string>();
    Rows rows = fixture_rows(fixture, one);
    const LossOptions options = options_of(one, rows);
    if (name == "value") {
      for (Experience& row : rows) {
        for (double& prediction : std::get<std::vector<double>>(row.fields["current"])) {
          prediction += 3.003;  // as in the script
        }
      }
      check_case(one, evaluate<T>(backend, ClippedValue{}, rows, options), tolerance);
    } else {
      check_case(one, evaluate<T>(backend, loss_by_name(name), rows, options), tolerance);
    }
    all += " " + Spec(name).name() + " ";
  }
  for (const std::string_view name : loss_names()) {
    CHECK_THAT(all, contains(concat(" ", name, " ")));
  }
}

}  // namespace

COHORT_TEST_ON_EACH_BACKEND("losses in float give what the peers give in float64") {
  TestType backend;
  check_losses<float>(backend, 1e-5);
}

TEST_CASE("losses in double give what the peers give") {
  Serial backend;
  check_losses<double>(backend, 1e-7);
}

TEST_CASE("the KL controller moves as verl's does, and stands still without a target or rows") {
  const Json steps = algorithm_fixture("losses")["cases"].back()["steps"];
  REQUIRE(steps.size() == 4);
  KlController adaptive{.coefficient = 0.01, .target = 0.1, .horizon = 100};
  KlController fixed{.coefficient = 0.01};
  for (const Json& step : steps) {
    adaptive.update(step["kl"].get<double>(), step["rows"].get<Index>());
    adaptive.update(0, 0);
    fixed.update(step["kl"].get<double>(), step["rows"].get<Index>());
    CHECK(std::abs(adaptive.coefficient - step["coefficient"].get<double>()) < 1e-10);
  }
  CHECK(fixed.coefficient == 0.01);
  CHECK_THAT(error_of([&] { adaptive.update(0, 1000); }), contains("horizon is 100"));
}

}  // namespace cohort::test
