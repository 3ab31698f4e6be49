// The `chat` command.
#pragma once

#include "cohort/cohort.hpp"

namespace cohort::cli {

/// Each line of standard input is the user's next message, and each reply goes to standard output
/// as it is written. Only a terminal gets prompts and commands.
void chat(RunConfig config);

}  // namespace cohort::cli
