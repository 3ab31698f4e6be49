// StableReinforce. tests/tinker/test_losses.py checks it against PyTorch, through the server.
#include "run.hpp"

namespace cohort::test {
namespace {

/// Two rows of two tokens, of which the second is not trained, with two recorded tokens at each.
struct Recorded {
  std::vector<Index> offsets{0, 2, 4};
  std::vector<std::uint8_t> mask{1, 0, 1, 1};
  std::vector<double> sampled{-0.5, kNan, -2, -3};
  std::vector<double> top{-0.5, -1.5, kNan, kNan, -1, -2, -0.75, -1.25};
  std::vector<double> advantages{2, kNan, -1, 0.5};

  /// The model's log-probs, each `drift` times its place below the sampler's.
  std::vector<double> model(double drift) const {
    std::vector<double> logprobs;
    for (std::size_t t = 0; t < sampled.size(); ++t) {
      for (const double value : {sampled[t], top[2 * t], top[2 * t + 1]}) {
        logprobs.push_back(value - drift * static_cast<double>(logprobs.size() + 1));
      }
    }
    return logprobs;
  }

  template <class B>
  std::pair<double, std::vector<double>> run(B& backend, const StableReinforce& objective,
                                             const std::vector<double>& logprobs,
                                             const LossOptions& options = {}) const {
    const Buffer<Index> rows = upload(backend, offsets);
    const Buffer<std::uint8_t> trained = upload(backend, mask);
    const Buffer<double> values[] = {upload(backend, logprobs), upload(backend, sampled),
                                     upload(backend, advantages), upload(backend, top)};
    const BatchView<double> batch{.layout = {view(rows), view(trained)},
                                  .logprobs = view(values[1]),
                                  .advantages = view(values[2]),
                                  .top_logprobs = view(values[3]),
                                  .top = 2};
    const auto result = loss(backend, objective, view(values[0]), batch, options);
    return {result.value(), download(backend, result.gradient())};
  }
};

}  // namespace

TEST_CASE("stable_reinforce has the value of its formula") {
  Strict backend;
  Recorded rows;
  rows.mask = {1, 0, 0, 0};
  const double centre = std::exp(-0.5) * -0.7 + std::exp(-1.5) * -1.8 +
                        (1 + 1e-6 - std::exp(-0.5) - std::exp(-1.5)) *
                            std::log(1 + 1e-6 - std::exp(-0.7) - std::exp(-1.8));
  const double main = -2 * (-0.6 - centre);
  CHECK(std::abs(rows.run(backend, {0.5}, rows.model(0.1)).first - (main + 0.5 * 0.1)) < 1e-12);
  CHECK(std::abs(rows.run(backend, {0.5, KlEstimator::k3}, rows.model(0.1)).first -
                 (main + 0.5 * (std::exp(-0.1) - 1 + 0.1))) < 1e-12);
}

TEST_CASE("the gradient of stable_reinforce is its derivative, by the recorded tokens too") {
  Serial backend;
  const Recorded rows;
  for (const KlEstimator estimator : {KlEstimator::k1, KlEstimator::k3}) {
    for (const Aggregation mode : kModes) {
      const StableReinforce objective{0.3, estimator};
      const LossOptions options{.aggregation = mode, .max_length = 5};
      std::vector<double> numeric;
      for (std::size_t i = 0; i < 12; ++i) {
        const auto at = [&](double step) {
          std::vector<double> logprobs = rows.model(0.05);
          logprobs[i] += step;
          return rows.run(backend, objective, logprobs, options).first;
        };
        numeric.push_back((at(1e-6) - at(-1e-6)) / 2e-6);
      }
      CHECK(numeric[1] != 0);
      CHECK(worst_gap(rows.run(backend, objective, rows.model(0.05), options).second, numeric) <
            1e-7);
    }
  }
}

TEST_CASE("where sampler and trainer agree, stable_reinforce is the policy gradient") {
  Serial backend;
  const Recorded recorded;
  CHECK(recorded.run(backend, {0}, recorded.model(0), {.aggregation = kModes[1]}).second ==
        std::vector<double>{-2, 0, 0, 0, 0, 0, 1, 0, 0, -0.5, 0, 0});

  Rows rows = with_model(rewarded({1, 0}), 0);
  for (Experience& row : rows) {
    row.advantages.assign(row.response_length(), static_cast<float>(*row.reward - 0.25));
  }
  CHECK(evaluate(backend, StableReinforce{0}, rows).gradient ==
        evaluate(backend, PolicyGradient{}, rows).gradient);
  CHECK_THAT(error_of([&] { evaluate(backend, StableReinforce{}, with_model(rows)); }),
             contains("needs top_logprobs"));
}

TEST_CASE("stable_reinforce refuses what does not fit") {
  Serial backend;
  Recorded rows;
  const std::vector<double> logprobs = rows.model(0);
  const auto message = [&](const std::vector<double>& given, const LossOptions& options) {
    return error_of([&] { rows.run(backend, {}, given, options); });
  };
  CHECK_THAT(message({-1, -1, -1, -1}, {}), contains("not rows of 1 + 2"));
  CHECK_THAT(message(logprobs, {.correction = {CorrectionLevel::token}}), contains("correction"));
  rows.top.pop_back();
  CHECK_THAT(message(logprobs, {}), contains("top_logprobs has 7 values"));
  CHECK_THAT(error_of([] { loss_by_name("stable_reinforce:kl_estimator=k2"); }),
             contains("k1 or k3"));
}

}  // namespace cohort::test
