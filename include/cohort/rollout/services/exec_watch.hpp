// Tells whether the programs behind `exec:` rewards and tools gave each request its own answer.
#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "cohort/rollout/services/exec_program.hpp"

namespace cohort {

/// A program that answers twice shifts its later answers to other requests, and that may show only
/// after some of them were returned. Put a watch in the ExecOptions of any number of rewards and
/// tools, and ask it before you rely on their answers. It remembers those that are gone, and any
/// thread may call it.
class ExecWatch {
 public:
  /// Throws an Error, with the command and the cause, if a program is or was out of step. It does
  /// not wait for requests under way. A true answer may still be on its way, so it listens until
  /// twice the time of a program's slowest recent answer has passed since its last, or a second.
  void check() const {
    for (const auto& program : programs()) {
      program->look();
      program->require_in_step();
    }
  }

  /// Waits for requests under way, closes the programs' input, and ends them. Each has a second to
  /// finish, and twice the time of its slowest answer. Throws as `check` does, also for output that
  /// was left over. A later request starts a sound program afresh.
  void finish() const {
    for (const auto& program : programs()) {
      program->end_all();
    }
    check();
  }

  /// Called for each reward or tool whose options hold this watch.
  void add(std::shared_ptr<detail::ExecProgram> program) {
    const std::lock_guard lock(mutex_);
    programs_.push_back(std::move(program));
  }

 private:
  std::vector<std::shared_ptr<detail::ExecProgram>> programs() const {
    const std::lock_guard lock(mutex_);
    return programs_;
  }

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<detail::ExecProgram>> programs_;
};

}  // namespace cohort
