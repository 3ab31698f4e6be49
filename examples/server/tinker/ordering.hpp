// Puts one model's calls in the order of their seq_id.
#pragma once

#include "tinker/futures.hpp"

namespace cohort::server {

class Ordering {
 public:
  /// Refuses a number that could never have its turn.
  void check(Index seq_id);

  /// Whether later calls wait for this one.
  bool is_awaited(Index seq_id);

  /// Calls `start` when all earlier calls have started. If it throws, the future fails.
  void arrive(Index seq_id, std::shared_ptr<Future>, std::function<void()> start);

  /// Fails the calls that have waited too long, and goes on after them. Returns whether any wait.
  bool time_out(double seconds);

 private:
  struct Call {
    std::shared_ptr<Future> future;
    std::function<void()> start;
  };

  std::mutex mutex_;
  Index next_ = 1;
  std::map<Index, Call> held_;
  double since_ = 0;  // when the wait for `next_` began
};

}  // namespace cohort::server
