#include <vector>

#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/cpu.hpp"

int main() {
  using cohort::view;
  const std::vector<float> rewards{1, 0, 0.5, 0.5};
  const std::vector<int> groups{7, 7, 8, 8};
  std::vector<float> out(4);
  cohort::Cpu cpu;
  cohort::advantages(cpu, cohort::Grpo{.epsilon = 1e-6}, view(rewards), view(groups), view(out));
}
