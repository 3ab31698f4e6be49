// The threads of the Cpu backend.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#if defined(__linux__)
#include <sched.h>
#endif

#include "cohort/core/config.hpp"

namespace cohort {

/// The cores that this process may run on.
inline int available_cores() {
#if defined(__linux__)
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof(set), &set) == 0) {
    long quota = 0;  // a container's share of the time, as in docker --cpus
    long period = 0;
    if (std::FILE* file = std::fopen("/sys/fs/cgroup/cpu.max", "re")) {
      char text[64] = {};
      if (char* rest = std::fgets(text, sizeof(text), file)) {
        quota = std::strtol(rest, &rest, 10);
        period = std::strtol(rest, nullptr, 10);
      }
      std::fclose(file);
    }
    const Index cores = CPU_COUNT(&set);
    return static_cast<int>(quota > 0 && period > 0 ? std::min(cores, divide_up(quota, period))
                                                    : cores);
  }
#endif
  const unsigned cores = std::thread::hardware_concurrency();
  return cores == 0 ? 1 : static_cast<int>(cores);
}

namespace detail {

inline int current_core() {
#if defined(__linux__)
  return sched_getcpu();
#else
  return -1;
#endif
}

/// Moves this thread off the core if it is there and may run elsewhere, and leaves it free again.
/// Linux may wake a thread on its waker's core and leave both there for seconds, at half the speed.
inline void leave_core([[maybe_unused]] int core) {
#if defined(__linux__)
  cpu_set_t allowed;
  if (core >= 0 && core == current_core() && sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(0, sizeof(others), &others) == 0) {
      sched_setaffinity(0, sizeof(allowed), &allowed);
    }
  }
#endif
}

/// Runs numbered tasks on the caller and on `threads − 1` workers. The caller waits for tasks and
/// never for threads, so a worker that the system has put aside delays nothing it has not begun.
///
/// Each thread starts on its own range of the tasks, and then helps the others. Tasks go by rows,
/// so a thread mostly reads what it wrote in the op before, which is in its own cache.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : ranges_(static_cast<std::size_t>(threads)) {
    try {
      for (int thread = 1; thread < threads; ++thread) {
        workers_.emplace_back([this, thread] { serve(thread); });
      }
    } catch (...) {
      stop();
      throw;
    }
  }

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  int threads() const { return static_cast<int>(ranges_.size()); }

  Index tasks() const { return total_.load(std::memory_order_relaxed); }  ///< so far

  /// Calls `f(task, thread)` for each task below `tasks`, and rethrows an exception of theirs.
  /// Callers on different threads take turns. A task must not call `run`.
  template <class F>
  void run(Index tasks, const F& f) {
    run_erased(tasks, &f, [](const void* function, Index task, int thread) {
      (*static_cast<const F*>(function))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void*, Index, int);

  struct alignas(64) Range {
    std::atomic<Index> unclaimed{0};
  };

  Index range_start(int thread) const { return divide_up(tasks_ * thread, threads()); }

  void run_erased(Index tasks, const void* function, Call call) {
    const std::lock_guard turn(turn_);
    total_.store(this->tasks() + tasks, std::memory_order_relaxed);
    if (tasks <= 1 || workers_.empty()) {
      for (Index task = 0; task < tasks; ++task) {
        call(function, task, 0);
      }
      return;
    }
    function_ = function;
    call_ = call;
    tasks_ = tasks;
    unfinished_.store(tasks, std::memory_order_relaxed);
    for (int thread = threads() - 1; thread >= 0; --thread) {
      ranges_[thread].unclaimed.store(range_start(thread + 1) - range_start(thread));
    }
    if (sleepers_.load() > 0) {
      waker_core_.store(current_core(), std::memory_order_relaxed);
      wake();
    }
    work(0);
    for (int spins = 0; unfinished_.load(std::memory_order_acquire) != 0; ++spins) {
      relax(spins);
    }
    if (failed_.exchange(false, std::memory_order_relaxed)) {
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

  void work(int thread) {
    for (int i = 0; i < threads(); ++i) {
      work_through((thread + i) % threads(), thread);
    }
  }

  // The job's fields are read only after a claim succeeds, when the job cannot end without us.
  void work_through(int owner, int thread) {
    std::atomic<Index>& unclaimed = ranges_[owner].unclaimed;
    Index left = unclaimed.load(std::memory_order_relaxed);
    while (left > 0) {
      if (unclaimed.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) {
        try {
          call_(function_, range_start(owner + 1) - left, thread);
        } catch (...) {
          if (!failed_.exchange(true, std::memory_order_relaxed)) {
            failure_ = std::current_exception();
          }
        }
        unfinished_.fetch_sub(1, std::memory_order_release);
        left = unclaimed.load(std::memory_order_relaxed);
      }
    }
  }

  void serve(int thread) {
    const std::atomic<Index>& unclaimed = ranges_[thread].unclaimed;
    for (int spins = 0; !stopping_.load(); ++spins) {
      if (unclaimed.load(std::memory_order_relaxed) > 0) {
        work(thread);
        spins = 0;
      } else if (spins < kSpinsBeforeSleep) {
        relax(spins);
      } else {
        const unsigned seen = alarm_.load();
        ++sleepers_;
        if (unclaimed.load() == 0 && !stopping_.load()) {
          alarm_.wait(seen);
        }
        --sleepers_;
        leave_core(waker_core_.load(std::memory_order_relaxed));
        spins = 0;
      }
    }
  }

  // Ops follow each other within microseconds, which is less than it takes to wake a thread.
  static void relax(int spins) {
    if (spins >= kSpinsBeforeYield) {
      std::this_thread::yield();
      return;
    }
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  void wake() {
    ++alarm_;
    alarm_.notify_all();
  }

  void stop() {
    stopping_.store(true);
    wake();
    for (std::thread& worker : workers_) {
      worker.join();
    }
  }

  static constexpr int kSpinsBeforeYield = 1000;
  static constexpr int kSpinsBeforeSleep = 3000;

  std::mutex turn_;
  const void* function_ = nullptr;
  Call call_ = nullptr;
  Index tasks_ = 0;
  std::atomic<Index> total_{0};
  std::vector<Range> ranges_;
  alignas(64) std::atomic<Index> unfinished_{0};
  alignas(64) std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  std::atomic<int> sleepers_{0};
  std::atomic<int> waker_core_{-1};
  std::atomic<unsigned> alarm_{0};
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> workers_;
};

}  // namespace detail
}  // namespace cohort
