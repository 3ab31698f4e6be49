// A user's program for 0.1.0: their own backend, estimator and loss, beside the library's.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <vector>

#include "cohort/advantage/pipeline.hpp"
#include "cohort/experience/padded.hpp"
#include "cohort/experience/queue.hpp"
#include "cohort/experience/replay.hpp"
#include "cohort/experience/summary.hpp"
#include "cohort/loss/by_name.hpp"

namespace {

using cohort::Index;
using cohort::view;

struct Backwards {
  using space = cohort::Host;

  cohort::Allocation allocate(std::size_t bytes) { return cohort::Allocation::host(bytes); }

  void copy(void* to, const void* from, std::size_t bytes, cohort::Direction) {
    std::memcpy(to, from, bytes);
  }

  template <class F>
  void for_each(Index n, F f) {
    while (n-- > 0) {
      f(n);
    }
  }
};

struct AboveMean {
  void operator()(const cohort::Group& group, cohort::View<double> out) const {
    for (Index i = 0; i < out.size(); ++i) {
      out[i] = group.rewards[i] > group.moments.mean ? 1 : 0;
    }
  }
};

struct ScaledRatio {
  float scale = 1;

  static cohort::LossTraits traits() { return {.aggregation = cohort::Aggregation::token_sum}; }

  void check() const { cohort::require(scale > 0, "scale is ", scale); }

  cohort::TokenLoss<float> operator()(const cohort::PolicyToken<float>& token) const {
    const cohort::TokenLoss<float> ratio = cohort::bounded_exp(token.log_ratio);
    const float weight = -scale * token.advantage;
    return {.value = weight * ratio.value, .slope = weight * ratio.slope};
  }
};

void expect_near(const char* what, double value, double wanted) {
  cohort::require(std::abs(value - wanted) < 1e-5, what, " is ", value, ", and not ", wanted);
}

/// One group with rewards 0, 1 and 2, and two response tokens in each row.
std::vector<cohort::Experience> three_rows() {
  std::vector<cohort::Experience> rows;
  for (Index run = 0; run < 3; ++run) {
    rows.push_back({.id = {.batch = 0, .task = "sum", .run = run, .step = 0},
                    .tokens = {1, 2, 3},
                    .prompt_length = 1,
                    .reward = run,
                    .logprobs = {-1, -2}});
  }
  return rows;
}

void estimate(Backwards& backend) {
  const std::vector<float> rewards{0, 1, 2};
  const std::vector<int> groups{7, 7, 7};
  std::vector<float> out(3);
  const auto last = [&](const auto& estimator) {
    cohort::advantages(backend, estimator, view(rewards), view(groups), view(out));
    return out[2];
  };
  expect_near("grpo", last(cohort::Grpo{.epsilon = 1, .scale = cohort::Scale::group}), 0.5);
  expect_near("rloo", last(cohort::Rloo{}), 1.5);
  expect_near("our estimator", last(AboveMean{}), 1);

  std::vector<cohort::Experience> rows = three_rows();
  cohort::pipeline_by_name(backend, {"pad_steps:steps=2", "step_wise_grpo"})(rows);
  expect_near("the last step", rows.back().advantages[1], 1);
  expect_near("placeholders", cohort::summarize(rows).placeholders, 3);
  cohort::DropPlaceholders{}(rows);
  cohort::advantages(backend, cohort::estimator_by_name("reinforce"), rows);
  expect_near("reinforce", rows.back().advantages[0], 2);
  const cohort::PaddedTokens padded = cohort::pad_tokens(rows, 0);
  const auto again =
      cohort::unpad_tokens(view(padded.tokens), view(padded.attention), padded.prompt_columns);
  cohort::require(again[2].tokens == rows[2].tokens, "padding changed the tokens");
}

void take_losses(Backwards& backend) {
  std::vector<cohort::Experience> rows = three_rows();
  cohort::advantages(backend, cohort::Reinforce{}, rows);
  const cohort::Batch<> batch = cohort::make_batch(backend, rows);
  const auto loss = [&](const auto& objective) {
    return cohort::loss(backend, objective, view(batch.logprobs), batch,
                        {.denominators = cohort::count_denominators(rows)});
  };
  expect_near("ppo", loss(cohort::ClippedPolicy{.low = 0.2, .high = 0.28}).value(), -1);
  expect_near("sft", loss(cohort::loss_by_name("sft")).stats().loss, 1.5);
  const cohort::LossResult<float> ours = loss(ScaledRatio{.scale = 2});
  expect_near("our loss", ours.value(), -12);
  expect_near("its gradient", cohort::download(backend, ours.gradient()).back(), -4);
}

void buffer() {
  cohort::GroupQueue queue({.capacity = 1, .max_staleness = 0});
  cohort::ReplayBuffer replay({.max_uses = 1});
  queue.push(three_rows());
  replay.push(queue.pop().value());
  expect_near("replayed rows", std::ssize(replay.take(5).at(0)), 3);
  expect_near("groups left", queue.size() + replay.size(), 0);
}

}  // namespace

int main() {
  static_assert(cohort::Backend<Backwards> && cohort::PolicyLoss<ScaledRatio>);
  Backwards backend;
  estimate(backend);
  take_losses(backend);
  buffer();
  try {
    cohort::loss_by_name("none of them");
  } catch (const cohort::InputError&) {
    std::puts("done");
  }
}
