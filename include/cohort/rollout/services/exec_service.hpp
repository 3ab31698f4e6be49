// Requests to a shell command that stays alive, over JSON Lines.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/rollout/services/exec_program.hpp"
#include "cohort/rollout/services/exec_watch.hpp"
#include "cohort/rollout/services/service.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

struct ExecOptions {
  /// For each request, from when a process is free. The first one's includes the command's start.
  double timeout_seconds = 60;
  /// The most copies of the command that run at once. Further requests wait.
  Index processes = 1;
  /// Is told of the command, and can then say whether it kept in step with its requests.
  std::shared_ptr<ExecWatch> watch{};
};

namespace detail {

class ExecConnection : public Connection {
 public:
  explicit ExecConnection(std::shared_ptr<ExecProgram> program)
      : program_(std::move(program)), slot_(program_->add_slot()) {}

  ExecConnection(const ExecConnection&) = delete;
  ExecConnection& operator=(const ExecConnection&) = delete;
  ~ExecConnection() override { program_->end(*slot_); }

  std::string ask(const std::string& line) override { return program_->ask(*slot_, line); }

 private:
  std::shared_ptr<ExecProgram> program_;
  std::shared_ptr<ExecProgram::Slot> slot_;
};

/// Messages open with `name`, and that of a time-out ends with `remedy`.
inline Service named_exec_service(const std::string& name, const std::string& command,
                                  const ExecOptions& options, const char* remedy) {
  check_timeout(options.timeout_seconds);
  check_at_least("processes", options.processes, 1);
  const auto program =
      std::make_shared<ExecProgram>(name, command, options.timeout_seconds, remedy);
  if (options.watch) {
    options.watch->add(program);
  }
  return {name, options.processes, [=] { return std::make_unique<ExecConnection>(program); }};
}

/// `role` is "reward" or "tool".
inline Service exec_service(std::string_view role, const std::string& command,
                            const ExecOptions& options) {
  require(!trim(command, is_space).empty(), "the exec ", role,
          " needs a command, as in 'exec:python3 ", role, ".py'");
  return named_exec_service(concat("the ", role, " command ", excerpt(command)), command, options,
                            LineProcess::kFlush);
}

}  // namespace detail
}  // namespace cohort
