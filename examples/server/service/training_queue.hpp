// Work on adapters in training: in order for each adapter, and in turns among tenants.
#pragma once

#include <deque>
#include <future>
#include <limits>
#include <list>
#include <map>

#include "cohort/loss/row_loss.hpp"
#include "service/adapter_pool.hpp"
#include "service/sessions.hpp"

namespace cohort::server {

struct PassJob {
  std::vector<Datum> data{};
  std::vector<RowLoss> losses{};  ///< one for each datum; there may be none if not `backward`
  bool backward = false;          ///< adds to the adapter's gradient: all of the job's, or nothing
  bool base = false;              ///< scores with the base model alone
};

struct PassResult {
  std::vector<std::vector<float>> logprobs{};  ///< by datum
  double loss = 0;                             ///< summed
};

struct TrainingJob {
  std::shared_ptr<Session> session{};
  std::shared_ptr<Weights> weights{};
  std::function<void()> task{};  ///< if there is one, it is the whole job

  /// Follows `task` on a thread of its own, so it must not use the engine. The adapter's later jobs
  /// wait for it, and a tenant has one at a time. `callback.done` is then called.
  std::function<void()> aside{};

  PassJob pass{};
  Callback<PassResult> callback{};
};

/// The memory in which passes work. What they need beyond it, they borrow from the adapters'.
struct PassRoom {
  Index reserved = 0;
  std::function<Index(Index tokens)> bytes_of{};
};

/// A job is cut into micro-batches by its own data alone. A pass through the model takes whole
/// ones, at most one of each adapter, so sharing it changes no bit of a result.
///
/// It may be called from within a pass, through the engine's `between_blocks`. It then runs the
/// tasks of other adapters, and passes of up to a quarter of that one's size.
class TrainingQueue {
 public:
  struct Done {
    Index tokens = 0;
    Index jobs = 0;  ///< that had a part in the pass
  };

  TrainingQueue(Engine& engine, AdapterPool& pool, const Batching& batching, PassRoom room)
      : engine_(engine), pool_(pool), batching_(batching), room_(std::move(room)) {}

  void push(TrainingJob);
  Index size() const;

  /// Runs the tasks that are next in their queues. Returns whether there were any.
  bool run_tasks();

  /// Runs one pass, if any job is ready for it.
  Done run_pass();

 private:
  struct Queue {
    std::deque<TrainingJob> jobs{};
    PassResult result{};  // of the first job, so far
    bool begun = false;   // the engine can take its gradient back
    bool in_pass = false;
    std::future<void> aside{};  // the first job's, once it has started
    Index turn = 0;
  };

  /// The next micro-batch of a queue's first job.
  struct Part {
    Queue* queue;
    Index first;
    Index end;
    Index tokens;
    std::exception_ptr error{};
  };

  bool run_task(Queue&);
  bool has_aside(const Tenant&) const;
  Part next_part(Queue&) const;
  std::vector<Part> choose_parts();
  Index free_bytes() const;
  void take_memory(Index tokens);
  void set_working_bytes(Index);
  void compute(std::vector<Part>&);
  void conclude(const Part&);
  void finish(Queue&, const std::function<void(TrainingJob&)>& deliver);

  Engine& engine_;
  AdapterPool& pool_;
  const Batching batching_;
  const PassRoom room_;
  Index working_bytes_ = 0;  // of the passes under way
  std::list<Queue> queues_;
  std::map<const Tenant*, Index> turns_;
  Index turn_ = 0;
  Index most_tokens_ = std::numeric_limits<Index>::max();  // of a pass that starts now
};

}  // namespace cohort::server
