// Calls the manual's blocks on algorithms that have no `main`, and checks their results.
#include <cmath>
#include <cstdio>
#include <vector>

#include "cohort/advantage/pipeline.hpp"
#include "manual/algorithms_2.cpp"
#include "manual/algorithms_3.cpp"
#include "manual/backends_2.cpp"
#include "manual/reports_1.cpp"
#include "manual/rewards_1.cpp"
#include "manual/rewards_2.cpp"
#include "manual/using_2.cpp"

using cohort::view;

std::vector<float> last_gradient;

cohort::View<const float> forward(const cohort::Batch<float>& batch) {
  return view(batch.logprobs);
}

void backward(cohort::View<const float> gradient) {
  last_gradient.assign(gradient.data(), gradient.data() + gradient.size());
}

void expect_near(const char* what, double value, double wanted) {
  cohort::require(std::abs(value - wanted) < 1e-5, what, " is ", value, ", and not ", wanted);
}

/// One group with rewards 0, 1 and 2, and two response tokens in each row.
std::vector<cohort::Experience> three_rows() {
  std::vector<cohort::Experience> rows;
  for (cohort::Index run = 0; run < 3; ++run) {
    rows.push_back({.id = {.batch = 0, .task = "sum", .run = run, .step = 0},
                    .tokens = {1, 2, 3},
                    .prompt_length = 1,
                    .reward = run,
                    .logprobs = {-1, -2}});
  }
  return rows;
}

void estimate() {
  Faster backend;
  std::vector<float> rewards{0, 1, 2};
  const std::vector<int> groups{7, 7, 7};
  std::vector<float> out(3);
  const auto last = [&](const auto& estimator) {
    cohort::advantages(backend, estimator, view(rewards), view(groups), view(out));
    return out[2];
  };
  expect_near("grpo", last(cohort::Grpo{.epsilon = 1}), 0.5);
  expect_near("our estimator", last(BeatsTheMean{}), 1);

  std::int64_t size = 3;
  const DLTensor tensor{rewards.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, nullptr, 0};
  Eigen::MatrixXf table(3, 2);
  fill_column(tensor, Eigen::VectorXi::Zero(3), table);
  expect_near("the column", table(0, 0), -1);

  std::vector<cohort::Experience> rows = three_rows();
  cohort::pipeline_by_name(backend, {"pad_steps:steps=2", "step_wise_grpo"})(rows);
  expect_near("the last step", rows.back().advantages[1], 1);
  expect_near("rows with placeholders", std::ssize(rows), 6);
  cohort::DropPlaceholders{}(rows);
  expect_near("rows without them", std::ssize(rows), 3);
}

void take_losses() {
  cohort::Cpu cpu;
  std::vector<cohort::Experience> rows = three_rows();
  cohort::advantages(cpu, cohort::estimator_by_name("reinforce"), rows);
  expect_near("ppo", accumulate(cpu, {{rows[0], rows[1]}, {rows[2]}}).loss, -1);
  expect_near("its gradient", last_gradient.back(), -2.0 / 6);

  const auto batch = cohort::make_batch(cpu, rows);
  const auto ours = cohort::loss(cpu, LinearInLogRatio{}, forward(batch), batch);
  backward(ours.gradient());
  expect_near("our loss's gradient", last_gradient.back(), -2.0 / 6);
}

int main() {
  estimate();
  take_losses();
  const cohort::Json row = {{"answer", "42"}};
  expect_near("the sum of rewards", reward(row, "It is 42.").value.value(), 1.2);
  expect_near("our reward", Brevity{}(row, "It is 42.").value.value(), 1);
  show_one_step();
  std::puts("done");
  return 0;
}
