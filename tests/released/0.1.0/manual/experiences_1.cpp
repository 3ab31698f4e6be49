#include "cohort/advantage/pipeline.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/io/experiences.hpp"

int main() {
  cohort::Serial backend;
  cohort::Pipeline pipeline;
  pipeline.add("overlong", cohort::OverlongPenalty{.max_length = 512, .buffer = 128})
      .add("advantages", cohort::as_operator(backend, cohort::StepWiseGrpo{}))
      .add("pad", cohort::PadSteps{.steps = 4});

  auto rows = cohort::read_experiences("rollouts.jsonl");
  pipeline(rows);
  cohort::write_experiences("train.bin", rows, cohort::ExperienceFormat::binary);
}
