// Tinker's built-in losses, translated into the library's. docs/tinker.md has the formulas.
#pragma once

#include "service/training_queue.hpp"
#include "tinker/pass_call.hpp"
#include "tinker/records.hpp"

namespace cohort::server {

struct PreparedPass {
  PassJob job;
  std::function<PassOutput(PassResult)> output;
};

/// Refuses a loss, a setting or an input that it does not know.
PreparedPass prepare_pass(const PassInput&, Records&, const std::string& session);

}  // namespace cohort::server
