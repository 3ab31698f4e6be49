// What must not change a loss: placeholders, the split into micro-batches, and threads.
#include "cohort/advantage/by_name.hpp"
#include "cohort/experience/placeholders.hpp"
#include "run.hpp"

namespace cohort::test {
namespace {

/// Every term is on, in forms that change with the seed.
LossOptions busy_options(const AnyLoss& objective, Aggregation mode, std::uint64_t seed) {
  const bool pairs = objective.traits().uses_pairs;
  return {.aggregation = pairs ? objective.traits().aggregation : mode,
          .max_length = 40,
          .kl = {.coefficient = 0.1,
                 .estimator = static_cast<KlEstimator>(seed % 5),
                 .ratio_weighted = seed % 2 == 1 && !pairs},
          .entropy = 0.05,
          .correction = {.level = static_cast<CorrectionLevel>(pairs ? 0 : seed % 3)}};
}

/// Cuts the rows at seeded places, though never within a pair.
template <class B>
Evaluated in_pieces(B& backend, const AnyLoss& objective, const Rows& rows, LossOptions options,
                    std::uint64_t seed) {
  options.denominators = count_denominators(rows);
  Evaluated sum;
  Rows piece;
  bool in_pair = false;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    piece.push_back(rows[i]);
    in_pair = rows[i].placeholder ? in_pair : rows[i].preference == Preference::chosen;
    if (i + 1 == rows.size() || (!in_pair && RandomStream(seed).uniform(i) < 0.3)) {
      sum += evaluate(backend, objective, piece, options);
      piece.clear();
    }
  }
  return sum;
}

template <class B>
void check_invariance(B& backend, const std::string& estimator, std::uint64_t seed) {
  Rows plain = with_model(random_rows(seed));
  Rows padded = with_hostile_placeholders(plain, seed);
  advantages(backend, estimator_by_name(estimator), plain);
  advantages(backend, estimator_by_name(estimator), padded);
  for (Experience& row : padded) {
    std::fill_n(row.advantages.begin(), row.placeholder ? row.advantages.size() : 0, kNan);
  }
  const Rows plain_pairs = as_pairs(plain);
  const Rows padded_pairs = with_hostile_placeholders(plain_pairs, seed);

  for (const std::string& name : row_loss_names()) {
    const AnyLoss objective = loss_by_name(name);
    const bool pairs = objective.traits().uses_pairs;
    for (const Aggregation mode : kModes) {
      INFO(estimator << ", " << name << ", mode " << static_cast<int>(mode) << ", seed " << seed);
      const LossOptions options = busy_options(objective, mode, ++seed);
      const Evaluated whole = evaluate(backend, objective, pairs ? plain_pairs : plain, options);
      const Rows& rows = pairs ? padded_pairs : padded;
      const Evaluated same = evaluate(backend, objective, rows, options);
      REQUIRE(whole.stats.tokens > 0);
      REQUIRE(same.stats == whole.stats);
      REQUIRE(identical_bits(same.gradient, whole.gradient));
      REQUIRE(identical_bits(same.entropy_gradient, whole.entropy_gradient));

      const Evaluated split = in_pieces(backend, objective, rows, options, seed);
      REQUIRE(split.gradient == whole.gradient);
      REQUIRE(split.entropy_gradient == whole.entropy_gradient);
      REQUIRE(split.stats.clipped_tokens == whole.stats.clipped_tokens);
      REQUIRE(worst_gap<double>({split.stats.loss, split.stats.reference_kl_by_row()},
                                {whole.stats.loss, whole.stats.reference_kl_by_row()}) < 1e-12);
    }
  }
}

}  // namespace

COHORT_TEST_ON_EACH_BACKEND("placeholders and splits change no estimator, loss or mode") {
  TestType backend;
  std::uint64_t seed = 0;
  for (const std::string_view estimator : estimators().names()) {
    check_invariance(backend, runnable(estimator), ++seed);
  }
}

TEST_CASE("placeholders and splits change nothing, over many seeds", "[.slow]") {
  Serial backend;
  for (std::uint64_t seed = 100; seed < 110; ++seed) {
    for (const std::string_view estimator : estimators().names()) {
      check_invariance(backend, runnable(estimator), seed);
    }
  }
}

TEST_CASE("the thread count changes no bit of a loss") {
  Serial serial;
  Rows rows = with_model(random_rows(2));
  advantages(serial, Grpo{}, rows);
  const ClippedPolicy objective;
  const LossOptions options = busy_options(objective, Aggregation::seq_mean_token_mean, 1);
  const Evaluated expected = evaluate(serial, objective, rows, options);
  for (const int threads : {1, 2, 3}) {
    Cpu cpu({.threads = threads});
    const Evaluated got = evaluate(cpu, objective, rows, options);
    CHECK(got.stats == expected.stats);
    CHECK(identical_bits(got.gradient, expected.gradient));
  }
}

COHORT_TEST_ON_EACH_BACKEND("a batch in which nothing takes part makes no update") {
  TestType backend;
  Rows masked = with_model(rewarded({1, 0}));
  masked[0].action_mask = masked[1].action_mask = {0, 0};
  const Rows placeholders(3, make_placeholder(masked[0]));
  for (const Rows& rows : {masked, placeholders, Rows()}) {
    CHECK(count_denominators(rows).empty());
    for (const std::string& name : row_loss_names()) {
      for (const Aggregation mode : kModes) {
        const AnyLoss objective = loss_by_name(name);
        // `evaluate` fails on any gradient at an untrained token.
        const Evaluated got = evaluate(backend, objective, rows, busy_options(objective, mode, 1));
        CHECK(got.stats == LossStats{});
        CHECK(got.stats.clip_fraction() + got.stats.effective_sample_size() == 0);
      }
    }
  }
}

TEST_CASE("every gradient is the derivative of its loss") {
  Serial backend;
  Rows all = with_model(random_rows(4));
  advantages(backend, Rloo{}, all);
  std::erase_if(all, [](const Experience& row) { return row.response_length() > 6; });
  std::uint64_t seed = 0;
  // CISPO and TOPR stop the gradient through their weights, so they are left to the peers.
  for (const char* name :
       {"ppo:dual_clip=1.5", "gspo:low=0.1,high=0.1", "gmpo", "sapo", "dro", "importance_sampling",
        "policy_gradient", "sft", "dpo:label_smoothing=0.1"}) {
    INFO(name);
    const AnyLoss objective = loss_by_name(name);
    LossOptions options = busy_options(objective, kModes[seed % 5], seed);
    options.correction.level = CorrectionLevel::none;
    ++seed;
    Rows rows = objective.traits().uses_pairs ? as_pairs(all) : all;
    const Evaluated analytic = evaluate<double>(backend, objective, rows, options);
    for (const std::string field : {"current", "entropy"}) {
      std::vector<double> numeric;
      for (Experience& row : rows) {
        for (double& value : std::get<std::vector<double>>(row.fields[field])) {
          const double middle = value;
          const auto at = [&](double step) {
            value = middle + step;
            return evaluate<double>(backend, objective, rows, options).stats.loss;
          };
          numeric.push_back((at(1e-6) - at(-1e-6)) / 2e-6);
          value = middle;
        }
      }
      CHECK(worst_gap(field == "current" ? analytic.gradient : analytic.entropy_gradient, numeric) <
            1e-7);
    }
  }
}

}  // namespace cohort::test
