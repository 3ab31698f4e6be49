// The commands that are more than one call of the library. Each throws a cohort::Error.
#pragma once

#include <string>
#include <vector>

#include "cohort/cohort.hpp"

namespace cohort::cli {

void train(RunConfig config);

/// Runs operators and estimators over files of experiences. The rows that come out go to standard
/// output as JSON Lines, and the stages' counts to standard error.
void process(const std::vector<std::string>& files, const std::vector<std::string>& ops);

}  // namespace cohort::cli
