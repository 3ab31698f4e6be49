#include <vector>

#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/serial.hpp"

int main() {
  const std::vector<float> rewards = {1, 2, 3, 5, 5};
  const std::vector<int> groups = {0, 0, 0, 1, 1};
  std::vector<float> out(rewards.size());
  cohort::Serial serial;
  cohort::advantages(serial, cohort::Grpo{}, cohort::view(rewards), cohort::view(groups),
                     cohort::view(out));  // -1, 0, 1, 0, 0
}
