#include "tinker/ordering.hpp"

namespace cohort::server {

void Ordering::check(Index seq_id) {
  constexpr Index kMostAhead = 100'000;
  const std::lock_guard lock(mutex_);
  require(seq_id >= 1 && seq_id <= next_ + kMostAhead, "seq_id is ", seq_id,
          ", but this model's next is ", next_);
}

bool Ordering::is_awaited(Index seq_id) {
  const std::lock_guard lock(mutex_);
  return !held_.empty() && seq_id < held_.rbegin()->first;
}

void Ordering::arrive(Index seq_id, std::shared_ptr<Future> future, std::function<void()> start) {
  const std::lock_guard lock(mutex_);
  if (seq_id < next_) {
    future->settle(std::make_exception_ptr(InputError(
        concat("seq_id ", seq_id, " has had its turn: it ran and its result is no longer kept, or ",
               "the wait for it timed out. It was not applied now"))));
    return;
  }
  if (held_.empty() || seq_id == next_) {
    since_ = steady_time();
  }
  held_[seq_id] = {std::move(future), std::move(start)};
  for (; held_.contains(next_); ++next_) {
    const Call call = std::move(held_.extract(next_).mapped());
    try {
      call.start();
    } catch (...) {
      call.future->settle(std::current_exception());
    }
  }
}

bool Ordering::time_out(double seconds) {
  const std::lock_guard lock(mutex_);
  if (!held_.empty() && steady_time() - since_ > seconds) {
    for (const auto& [seq_id, call] : held_) {
      call.future->settle(std::make_exception_ptr(
          InputError(concat("seq_id ", seq_id, " was not applied: it timed out after ", seconds,
                            " s of waiting for seq_id ", next_, ", which never came"))));
    }
    next_ = held_.rbegin()->first + 1;
    held_.clear();
  }
  return !held_.empty();
}

}  // namespace cohort::server
