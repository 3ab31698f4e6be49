// The quickstart's settings through cohort::Trainer, for trainer.py: bench-trainer DATA STEPS OUT.
#include "cohort/cohort.hpp"

int main(int count, char** arguments) try {
  cohort::require(count == 4, "usage: bench-trainer DATA STEPS OUT");
  cohort::Trainer trainer(cohort::Cpu{}, {.model = "HuggingFaceTB/SmolLM2-135M-Instruct"});
  const cohort::TrainOptions options{.steps = std::stoi(arguments[2]),
                                     .out = arguments[3],
                                     .truncated_reward = 0,
                                     .sampling = {.max_tokens = 32},
                                     .adamw = {.learning_rate = 4e-4},
                                     .schedule = "linear:steps=64,floor=0.1"};
  trainer.train(arguments[1], options).run();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
