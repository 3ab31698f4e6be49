#include <vector>

#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/serial.hpp"

int main() {
  cohort::Serial backend;
  const std::vector<float> rewards{1, 0, 0.5, 0.5};
  const std::vector<int> groups{7, 7, 9, 9};
  std::vector<float> out(4);  // becomes 0.707, -0.707, 0, 0
  cohort::advantages(backend, cohort::Grpo{.epsilon = 1e-6}, cohort::view(rewards),
                     cohort::view(groups), cohort::view(out));
}
