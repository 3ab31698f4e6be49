#include <numeric>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/experience/shaping.hpp"
#include "run.hpp"

namespace cohort::test {
namespace {

/// Rows of these lengths, with an advantage of 1 and a model that has not moved.
Rows unit_rows(const std::vector<Index>& lengths) {
  Rows rows;
  for (const Index length : lengths) {
    rows.push_back({.tokens = std::vector<Token>(1 + length, 2),
                    .logprobs = std::vector<float>(length, -1),
                    .advantages = std::vector<float>(length, 1)});
  }
  return with_model(rows, 0);
}

/// A user's own loss.
struct Squared {
  template <class T>
  TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    return {token.logprob * token.logprob, 2 * token.logprob};
  }
};

}  // namespace

COHORT_TEST_ON_EACH_BACKEND("rows of 2 and 10 tokens weigh the same in one batch or two") {
  TestType backend;
  const Rows rows = unit_rows({2, 10});
  const AnyLoss ppo = loss_by_name("ppo");
  Denominators ranks = count_denominators({rows[0]});
  ranks += count_denominators({rows[1]});
  Evaluated sum = evaluate(backend, ppo, {rows[0]}, {.denominators = ranks});
  sum += evaluate(backend, ppo, {rows[1]}, {.denominators = ranks});
  CHECK(sum.gradient == std::vector<double>(12, -1.0F / 12));
  CHECK(sum.gradient == evaluate(backend, ppo, rows).gradient);
  CHECK(std::abs(sum.stats.loss + 1) < 1e-15);
}

COHORT_TEST_ON_EACH_BACKEND("a masked row leaves the sum and the denominator alike") {
  TestType backend;
  Rows rows = unit_rows({3, 5});
  rows[1].truncated = true;
  MaskTruncated{}(rows);
  for (const Aggregation mode : kModes) {
    const LossOptions options{.aggregation = mode, .max_length = 8};
    CHECK(evaluate(backend, loss_by_name("ppo"), rows, options).stats ==
          evaluate(backend, loss_by_name("ppo"), {rows[0]}, options).stats);
  }
  // Trinity-RFT and TRL count it.
  const LossOptions counted{.aggregation = Aggregation::seq_mean_token_sum,
                            .denominators = Denominators{.tokens = 3, .rows = 2}};
  CHECK(evaluate(backend, loss_by_name("ppo"), rows, counted).stats.loss == -1.5);
}

TEST_CASE("a padded matrix is a batch as it is, and a user's loss runs on it") {
  Serial backend;
  const std::vector<Index> offsets{0, 3, 6};
  const std::vector<std::uint8_t> mask{1, 0, 0, 1, 0, 1};
  const std::vector<float> logprobs{-1, kNan, kNan, -2, kNan, -3};
  const BatchView<float> batch{.layout = {view(offsets), view(mask)},
                               .logprobs = view(logprobs),
                               .advantages = view(logprobs)};
  const auto result =
      loss(backend, Squared{}, view(logprobs), batch, {.aggregation = Aggregation::token_sum});
  CHECK(result.value() == 14);
  CHECK(download(backend, result.gradient()) == std::vector<float>{-2, 0, 0, -4, 0, -6});
}

TEST_CASE("has_gradient is false only where the gradient is 0") {
  Serial backend;
  Rows rows = with_model(rewarded({1, 0.5, 0}));
  advantages(backend, Grpo{}, rows);
  for (Experience& row : rows) {
    row.reference_logprobs = {-3, -3};
  }
  for (const std::string& name : row_loss_names()) {
    if (name == "dpo") {
      continue;
    }
    for (const LossOptions& options : {LossOptions{}, LossOptions{.kl = {.coefficient = 0.1}}}) {
      INFO(name);
      const AnyLoss objective = loss_by_name(name);
      const Evaluated got = evaluate(backend, objective, rows, options);
      CHECK(has_gradient(objective, rows[0], options));
      CHECK(has_gradient(objective, rows[1], options) == (got.gradient[2] != 0));
    }
  }
  CHECK(has_gradient(ClippedPolicy{}, rows[1], {.entropy = 0.1}));
  CHECK(has_gradient(Squared{}, rows[1]));
  rows[0].placeholder = true;
  CHECK_FALSE(has_gradient(Sft{}, rows[0]));
}

TEST_CASE("without old_logprobs, the correction weighs by the current policy over the sampler") {
  Serial backend;
  Rows rows = unit_rows({1});
  rows[0].fields["current"] = std::vector<double>{-1 + std::log(1.5)};
  const Evaluated got = evaluate<double>(backend, loss_by_name("ppo"), rows,
                                         {.correction = {.level = CorrectionLevel::token}});
  CHECK(worst_gap(got.gradient, {-1.5}) < 1e-12);
  CHECK(got.stats.clipped_tokens == 0);
}

TEST_CASE("a very stale row gives a finite loss") {
  Serial backend;
  for (const float advantage : {-1.0F, 1.0F}) {
    for (const float old : {-500.0F, 0.0F}) {
      Rows rows = unit_rows({2});
      rows[0].logprobs = {old, old};
      rows[0].advantages = {advantage, advantage};
      rows[0].fields["current"] = std::vector<double>(2, -500 - old);
      rows[0].reference_logprobs = rows[0].logprobs;
      for (const std::string& name : row_loss_names()) {
        INFO(name);
        const AnyLoss objective = loss_by_name(name);
        const Evaluated got =
            evaluate(backend, objective, name == "dpo" ? as_pairs(rows + rows) : rows,
                     {.kl = {.coefficient = 0.1, .estimator = KlEstimator::k3_clamped}});
        CHECK(std::isfinite(
            std::accumulate(got.gradient.begin(), got.gradient.end(), got.stats.loss)));
      }
    }
  }
}

TEST_CASE("DPO ranks its pairs, and refuses rows that are not whole pairs") {
  Serial backend;
  Rows rows = as_pairs(unit_rows({2, 3, 1, 1}));
  for (Experience& row : rows) {
    row.reference_logprobs = row.logprobs;
  }
  rows[0].reference_logprobs[0] -= 5;
  const AnyLoss dpo = loss_by_name("dpo");
  const LossStats stats = evaluate(backend, dpo, rows).stats;
  CHECK((stats.pairs == 2 && stats.ranked_pairs == 1 && stats.margin_sum == 0.5));

  for (const Rows& broken : {Rows{rows[0]}, Rows{rows[1], rows[0]}, Rows{rows[0], rows[3]}}) {
    CHECK_THAT(error_of([&] { evaluate(backend, dpo, broken); }), contains("whole preference"));
  }
  CHECK_THAT(error_of([&] { evaluate(backend, dpo, rows, {.aggregation = kModes[0]}); }),
             contains("leave aggregation unset"));
}

TEST_CASE("a loss names what it lacks") {
  Serial backend;
  Rows rows = unit_rows({2, 2});
  const auto message = [&](const LossOptions& options) {
    return error_of([&] { evaluate(backend, loss_by_name("ppo"), rows, options); });
  };
  CHECK_THAT(message({.kl = {.coefficient = 0.1}}), contains("reference_logprobs is missing"));
  CHECK_THAT(message({.aggregation = kModes[4]}), contains("max_length is 0"));
  CHECK_THAT(message({.denominators = Denominators{3, 2}}), contains("denominators counts 3"));
  CHECK_THAT(message({.correction = {.low = 3}}), contains("low is 3"));
  rows[1].advantages.clear();
  CHECK_THAT(message({}), contains("row 1: advantages is missing"));
  rows[0].advantages.clear();
  CHECK_THAT(message({}), contains("advantages is missing"));

  const Batch<float> batch = make_batch(backend, rows);
  const std::vector<float> logprobs(4, -1);
  CHECK_THAT(error_of([&] { loss(backend, Sft{}, view(logprobs).slice(0, 3), batch); }),
             contains("there are 3 values"));
  CHECK_THAT(error_of([&] { loss(backend, Sft{}, view(logprobs), batch, {.entropy = 1}); }),
             contains("entropies is missing"));
  CHECK_THAT(error_of([] { loss_by_name("grpo"); }), contains("ppo, gspo"));
  CHECK_THAT(error_of([] { loss_by_name("ppo:clip=1"); }), contains("low, high, dual_clip"));
  CHECK_THAT(error_of([] { loss_by_name("ppo:dual_clip=1"); }), contains("dual_clip is 1"));
}

}  // namespace cohort::test
