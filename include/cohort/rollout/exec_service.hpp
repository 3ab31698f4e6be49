// Requests to a shell command that stays alive, over JSON Lines.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/rollout/line_process.hpp"
#include "cohort/rollout/service.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

struct ExecOptions {
  /// For each request, from when a process is free. The first one's includes the command's start.
  double timeout_seconds = 60;
  /// The most copies of the command that run at once. Further requests wait.
  Index processes = 1;
};

namespace detail {

class ExecConnection : public Connection {
 public:
  ExecConnection(std::string command, double timeout_seconds)
      : command_(std::move(command)), timeout_seconds_(timeout_seconds) {}

  std::string ask(const std::string& line) override {
    if (process_) {
      try {
        return process_->ask(line, timeout_seconds_);
      } catch (const Error&) {
        if (!process_->ended_between_requests()) {
          throw;
        }
      }
    }
    return process_.emplace(command_).ask(line, timeout_seconds_);
  }

 private:
  std::string command_;
  double timeout_seconds_;
  std::optional<LineProcess> process_;
};

/// `role` is "reward" or "tool".
inline Service exec_service(std::string_view role, const std::string& command,
                            const ExecOptions& options) {
  require(!trim(command, is_space).empty(), "the exec ", role,
          " needs a command, as in 'exec:python3 ", role, ".py'");
  check_timeout(options.timeout_seconds);
  require(options.processes >= 1, "processes is ", options.processes, "; it must be at least 1");
  return {concat("the ", role, " command ", excerpt(command)), options.processes,
          [=] { return std::make_unique<ExecConnection>(command, options.timeout_seconds); }};
}

}  // namespace detail
}  // namespace cohort
