// The tuned CPU backend.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>

#include "cohort/backend/cpu/memory_pool.hpp"
#include "cohort/backend/cpu/thread_pool.hpp"
#include "cohort/core/backend.hpp"

namespace cohort {

struct CpuOptions {
  int threads = 0;
};

class Cpu {
 public:
  using space = Host;

  explicit Cpu(CpuOptions options = {})
      : pool_(std::make_shared<detail::ThreadPool>(
            options.threads > 0 ? options.threads : detail::available_cores())) {}

  Allocation allocate(std::size_t bytes) { return memory_->allocate(bytes); }

  void copy(void* to, const void* from, std::size_t bytes, Direction) {
    std::memcpy(to, from, bytes);
  }

  template <class F>
  void for_each(Index n, F f) {
    const Index tasks = std::min<Index>(n, 8 * pool_->threads());
    pool_->run(tasks, [&](Index task, int) {
      const F local = f;
      for (Index i = n * task / tasks, end = n * (task + 1) / tasks; i < end; ++i) {
        local(i);
      }
    });
  }

 private:
  std::shared_ptr<detail::ThreadPool> pool_;
  std::shared_ptr<detail::MemoryPool> memory_ = std::make_shared<detail::MemoryPool>();
};

}  // namespace cohort
