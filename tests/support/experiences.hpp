// Seeded experiences and hostile placeholders, for the tests of the algorithms.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "cohort/core/random.hpp"
#include "cohort/experience/experience.hpp"
#include "support/catch.hpp"

namespace cohort::test {

using Rows = std::vector<Experience>;

inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// One task, with a run of one step and two response tokens for each reward.
inline Rows rewarded(const std::vector<std::optional<double>>& rewards, Index task = 0) {
  Rows rows;
  for (const std::optional<double>& reward : rewards) {
    rows.push_back({.id = {.task = task, .run = std::ssize(rows)},
                    .tokens = {1, 2, 3},
                    .reward = reward,
                    .logprobs = {-1, -2}});
  }
  return rows;
}

inline Rows operator+(Rows a, const Rows& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

/// Tasks of 1 to 4 runs of 1 to 3 steps, shuffled, with every field that an estimator or a loss
/// reads. Masks have gaps; some rows lack a reward, and some have token rewards or no trained
/// token.
inline Rows random_rows(std::uint64_t seed) {
  const RandomStream stream(seed);
  std::uint64_t draws = 0;
  const auto uniform = [&] { return stream.uniform(draws++); };
  const auto up_to = [&](Index most) { return 1 + stream.below(most, draws++); };
  Rows rows;
  for (Index task = 0; task < 4; ++task) {
    for (Index run = 0; run <= task; ++run) {
      for (Index step = 0, steps = up_to(3); step < steps; ++step) {
        Experience row{.id = {.task = task, .run = run, .step = step}, .prompt_length = up_to(3)};
        const Index length = up_to(uniform() < 0.2 ? 40 : 6);
        const bool silent = uniform() < 0.1;
        const bool per_token = uniform() < 0.2;
        row.tokens.assign(row.prompt_length + length, 5);
        for (Index t = 0; t < length; ++t) {
          row.action_mask.push_back(!silent && uniform() < 0.8 ? 1 : 0);
          for (auto* field : {&row.logprobs, &row.old_logprobs, &row.reference_logprobs,
                              &row.teacher_logprobs, &row.values}) {
            field->push_back(static_cast<float>(-1 - uniform()));
          }
          row.token_rewards.resize(per_token ? t + 1 : 0, static_cast<float>(uniform()));
        }
        row.reward = uniform() < 0.1 ? std::nullopt : std::optional(uniform() * 2 - 0.5);
        row.truncated = uniform() < 0.2;
        row.metrics = {{"first", uniform()}, {"second", uniform()}};
        row.info = {{"greedy_reward", uniform()}, {"env_state_hash", up_to(3)}};
        rows.push_back(row);
      }
    }
  }
  shuffle(rows, stream.fork(1));
  return rows;
}

/// Scatters placeholders among the rows. They copy real ids, claim to be the last step, have an
/// action mask of ones, and hold NaN or huge numbers everywhere.
inline Rows with_hostile_placeholders(Rows rows, std::uint64_t seed) {
  const RandomStream stream(seed + 1000);
  const Rows real = rows;
  for (std::uint64_t k = 0, count = 1 + stream.below(9, 99); k < count; ++k) {
    Experience row = real[stream.below(std::ssize(real), 2 * k)];
    const float rubbish = k % 2 == 0 ? kNan : 1e30F;
    row.placeholder = true;
    row.id.step += k % 3 == 0 ? 0 : 100;
    row.reward = rubbish;
    row.action_mask.assign(row.response_length(), 1);
    for (const detail::FloatField& field : detail::kFloatFields) {
      (row.*field.member).assign(k % 4 == 3 ? 0 : row.response_length(), rubbish);
    }
    row.metrics = {{"first", rubbish}, {"second", rubbish}, {"accuracy", rubbish}};
    row.info["greedy_reward"] = row.info["step_reward"] = double{rubbish};
    rows.insert(rows.begin() + stream.below(std::ssize(rows) + 1, 2 * k + 1), row);
  }
  return rows;
}

inline Rows real_only(Rows rows) {
  std::erase_if(rows, [](const Experience& row) { return row.placeholder; });
  return rows;
}

template <class T>
bool identical_bits(const std::vector<T>& a, const std::vector<T>& b) {
  return a.size() == b.size() &&
         (a.empty() || std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0);
}

/// The largest difference, as a share of 1 or of the expected value if that is larger. It is
/// infinite for a NaN or for lists of different sizes.
template <class A, class B = double>
double worst_gap(const std::vector<A>& got, const std::vector<B>& expected) {
  double worst = got.size() == expected.size() ? 0 : HUGE_VAL;
  for (std::size_t i = 0; i < std::min(got.size(), expected.size()); ++i) {
    const double want = expected[i];
    const double gap = std::abs(got[i] - want) / std::max(1.0, std::abs(want));
    worst = std::isnan(gap) ? HUGE_VAL : std::max(worst, gap);
  }
  return worst;
}

/// Each row's advantage at its first token.
inline std::vector<double> first_advantages(const Rows& rows) {
  std::vector<double> values;
  for (const Experience& row : rows) {
    values.push_back(row.advantages.at(0));
  }
  return values;
}

/// A name from `estimators()`, with the options that `random_rows` call for.
inline std::string runnable(std::string_view estimator) {
  return estimator == "gdpo" ? "gdpo:weight.first=1,weight.second=0.5" : std::string(estimator);
}

}  // namespace cohort::test
