// The `train` command.
#pragma once

#include "cohort/cohort.hpp"

namespace cohort::cli {

/// Runs a Trainer, with a line for each step and test. A signal saves the run and ends it.
void train(RunConfig config);

}  // namespace cohort::cli
