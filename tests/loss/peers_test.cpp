// Losses and their gradients against verl, Trinity-RFT and TRL.
#include <numeric>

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

/// Trinity-RFT adds up the margins of all pairs, and takes one −log sigmoid of the sum.
void check_summed_dpo(const Json& one, const Evaluated& ours, double tolerance) {
  const double margin = ours.stats.margin_sum;
  const double slope = Dpo().beta / (1 + std::exp(margin));
  std::vector<double> summed;
  for (const double own : ours.gradient) {
    summed.push_back(own == 0 ? 0 : std::copysign(slope, own));
  }
  CHECK(ours.stats.pairs == 3);
  CHECK(worst_gap(summed, doubles(one["gradient"])) < tolerance);
  CHECK(std::abs(std::log1p(std::exp(-margin)) - one["value"].get<double>()) < tolerance);
}

/// Trinity-RFT stops the gradient at the gate g = (4 / τ)·σ, so its slope is −A·g, which is our
/// token's loss. Our slope is −A·g′·ρ, which is τ·(1 − σ)·ρ times as much.
void check_stopped_sapo(const Json& one, const Rows& rows, const Evaluated& ours,
                        double tolerance) {
  std::vector<double> slopes = doubles(one["gradient"]);
  CHECK(std::abs(std::accumulate(slopes.begin(), slopes.end(), 0.0) - ours.stats.loss) < tolerance);
  std::size_t at = 0;
  for (const Experience& row : rows) {
    const std::vector<float>& old = row.old_logprobs.empty() ? row.logprobs : row.old_logprobs;
    for (Index t = 0; t < row.response_length(); ++t) {
      const double ratio = std::exp(UserField<double>{"current"}(row)[t] - old[t]);
      const double tau = row.advantages[t] > 0 ? Sapo().tau_positive : Sapo().tau_negative;
      slopes.at(at++) *= tau * (1 - 1 / (1 + std::exp(tau * (1 - ratio)))) * ratio;
    }
  }
  CHECK(worst_gap(ours.gradient, slopes) < tolerance);
}

void check_case(const Json& one, const Rows& rows, const Evaluated& ours, double tolerance) {
  const double gap = worst_gap(ours.gradient, doubles(one["gradient"]));
  if (one.value("differs", false)) {
    CHECK(gap > 1e-3);
    if (one["loss"] == "dpo") {
      check_summed_dpo(one, ours, tolerance);
    } else {
      check_stopped_sapo(one, rows, ours, tolerance);
    }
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
      check_case(one, rows, evaluate<T>(backend, ClippedValue{}, rows, options), tolerance);
    } else {
      check_case(one, rows, evaluate<T>(backend, loss_by_name(name), rows, options), tolerance);
    }
    all += " " + Spec(name).name() + " ";
  }
  for (const std::string& name : row_loss_names()) {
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
