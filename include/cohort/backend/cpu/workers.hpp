// What a tuned op works with: threads, memory, and the kernels.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "cohort/backend/cpu/kernel_table.hpp"
#include "cohort/backend/cpu/memory_pool.hpp"
#include "cohort/backend/cpu/thread_pool.hpp"
#include "cohort/core/backend.hpp"

namespace cohort::detail {

/// One thread's working memory. Each slot keeps its size from one op to the next.
class Scratch {
 public:
  static constexpr int kSlots = 8;

  /// A matrix of unspecified values, with rows padded to whole panels.
  MatrixView<float> matrix(int slot, Index rows, Index columns) {
    const Index stride = round_up(columns, kLanes);
    if (sizes_[slot] < rows * stride) {
      const Index size = rows * stride * 3 / 2;
      memory_[slot] = Allocation::host(static_cast<std::size_t>(size) * sizeof(float));
      sizes_[slot] = size;
      // Padding lanes are computed and dropped; stray subnormals there would be slow.
      std::fill_n(static_cast<float*>(memory_[slot].data()), size, 0.0F);
    }
    return {static_cast<float*>(memory_[slot].data()), rows, columns, stride, 1};
  }

 private:
  Allocation memory_[kSlots];
  Index sizes_[kSlots] = {};
};

/// A range, such as part `part` of [0, n) cut into `parts` nearly equal ones.
struct Share {
  Index first;
  Index end;

  Share(Index from, Index to) : first(from), end(to) {}
  Share(Index n, Index parts, Index part) : first(n * part / parts), end(n * (part + 1) / parts) {}
  Index size() const { return end - first; }

  /// What lies in the `count` things from `start` on, counted from there.
  Share within(Index start, Index count) const {
    return {std::clamp<Index>(first - start, 0, count), std::clamp<Index>(end - start, 0, count)};
  }
};

class Workers {
 public:
  explicit Workers(int threads) : pool_(threads), scratch_(static_cast<std::size_t>(threads)) {}

  Index threads() const { return pool_.threads(); }

  Allocation allocate(std::size_t bytes) { return memory_->allocate(bytes); }

  /// How many tasks so many multiply-adds are worth. One is worth a thread from a few microseconds
  /// up, and several a thread even out their speeds.
  Index tasks_for(Index work) const {
    return std::clamp<Index>(work >> 16, 1, threads()) *
           std::clamp<Index>((work >> 24) / threads(), 1, 4);
  }

  /// How many tasks there have been.
  Index tasks() const { return pool_.tasks(); }

  /// Calls `f(task, scratch)` for each task.
  template <class F>
  void run(Index tasks, const F& f) {
    pool_.run(tasks, [&](Index task, int thread) { f(task, scratch_[thread]); });
  }

  /// Calls `f(share)` on ranges that cover [0, n), each at least `grain` long where n allows.
  template <class F>
  void share(Index n, Index grain, const F& f) {
    const Index most = threads() * std::clamp<Index>(n / grain / (16 * threads()), 1, 8);
    const Index tasks = std::min({n, std::max<Index>(n / grain, 1), most});
    pool_.run(tasks, [&](Index task, int) { f(Share(n, tasks, task)); });
  }

  template <class F>
  void for_each(Index n, const F& f) {
    share(n, 1, [&f](Share own) {
      const F local = f;  // a copy that no store can alias, so that the loop vectorises
      for (Index i = own.first; i < own.end; ++i) {
        local(i);
      }
    });
  }

 private:
  ThreadPool pool_;
  std::vector<Scratch> scratch_;
  std::shared_ptr<MemoryPool> memory_ = std::make_shared<MemoryPool>();
};

struct Tuned {
  Workers& workers;
  const KernelTable& kernels;
};

}  // namespace cohort::detail
