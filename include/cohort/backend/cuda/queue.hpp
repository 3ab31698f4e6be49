// A device's work and memory, in order, and work that is recorded as a graph.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "cohort/core/backend.hpp"
#include "cohort/core/error.hpp"

namespace cohort::detail::gpu {

/// `Runtime` is one stream of a device: CudaRuntime, or the tests' emulation of it.
template <class Runtime>
class Queue : public std::enable_shared_from_this<Queue<Runtime>> {
 public:
  explicit Queue(int device) : runtime_(device) {}

  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  Allocation allocate(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (lending_ != nullptr) {
      return lending_->lend(*this, bytes);
    }
    return allocate_own(bytes);
  }

  void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
    const std::lock_guard lock(mutex_);
    waits_ += direction == Direction::within_backend ? 0 : 1;
    runtime_.copy(to, from, bytes, direction);
  }

  void synchronize() {
    const std::lock_guard lock(mutex_);
    ++waits_;
    runtime_.synchronize();
  }

  template <class Kernel>
  void launch(const Kernel& kernel) {
    if (kernel.blocks() > 0) {
      const std::lock_guard lock(mutex_);
      runtime_.launch(kernel);
    }
  }

  template <class Use>
  auto with_runtime(const Use& use) {
    const std::lock_guard lock(mutex_);
    return use(runtime_);
  }

  /// Does the work, and then captures it. Work that waits for the host cannot be a graph.
  std::function<void()> record(const std::function<void()>& work) {
    const std::lock_guard lock(mutex_);
    const Lending lending(*this);
    const Index waits = waits_;
    work();
    if (waits_ > waits) {
      return {};
    }
    require(lending_->lent == 0, "cuda: recorded work has kept memory that its graph would reuse");
    const auto graph = std::make_shared<Recording>(
        Recording{this->shared_from_this(), lending_, runtime_.capture(work)});
    return [graph] { graph->queue->replay(graph->graph); };
  }

  Index processors() const { return runtime_.processors(); }
  Index graph_launches() const { return graph_launches_; }

 private:
  // The memory of the graphs' intermediate values. They run one at a time, so all share it, and it
  // lasts as long as any of them. The run before a capture leaves all the blocks that it needs.
  struct Scratch : std::enable_shared_from_this<Scratch> {
    std::vector<Allocation> blocks;
    std::map<std::size_t, std::vector<void*>> spare;  // by size
    Index lent = 0;

    Allocation lend(Queue& queue, std::size_t bytes) {
      const std::size_t size = std::bit_ceil(std::max<std::size_t>(bytes, 256));
      std::vector<void*>& own = spare[size];
      if (own.empty()) {
        own.push_back(blocks.emplace_back(queue.allocate_own(size)).data());
      }
      void* const block = own.back();
      own.pop_back();
      ++lent;
      return {block, [self = this->shared_from_this(), size](void* returned) {
                self->spare[size].push_back(returned);
                --self->lent;
              }};
    }
  };

  // While it lasts, allocations come from the scratch memory.
  class Lending {
   public:
    explicit Lending(Queue& queue) : queue_(queue) {
      queue.lending_ = queue.scratch_.lock();
      if (queue.lending_ == nullptr) {
        queue.scratch_ = queue.lending_ = std::make_shared<Scratch>();
      }
    }

    Lending(const Lending&) = delete;
    Lending& operator=(const Lending&) = delete;
    ~Lending() { queue_.lending_ = nullptr; }

   private:
    Queue& queue_;
  };

  struct Recording {
    std::shared_ptr<Queue> queue;
    std::shared_ptr<Scratch> scratch;
    typename Runtime::Graph graph;
  };

  Allocation allocate_own(std::size_t bytes) {
    return {runtime_.allocate(bytes), [self = this->shared_from_this()](void* block) {
              self->with_runtime([block](Runtime& runtime) { runtime.release(block); });
            }};
  }

  void replay(const typename Runtime::Graph& graph) {
    const std::lock_guard lock(mutex_);
    runtime_.replay(graph);
    ++graph_launches_;
  }

  Runtime runtime_;
  std::recursive_mutex mutex_;
  std::weak_ptr<Scratch> scratch_;
  std::shared_ptr<Scratch> lending_;
  Index waits_ = 0;
  Index graph_launches_ = 0;
};

}  // namespace cohort::detail::gpu
