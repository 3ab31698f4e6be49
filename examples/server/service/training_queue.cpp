#include "service/training_queue.hpp"

#include "cohort/train/update_options.hpp"

namespace cohort::server {
namespace {

// Beyond this, the gradient's square would overflow in the optimiser.
constexpr double kLargestGradient = 1e18;

/// Takes the log-probs of one datum, and fills in its slopes.
void score_datum(const PassJob& job, Index datum, View<const float> logprobs, View<float> slopes,
                 PassResult& result) {
  try {
    require(std::ranges::all_of(logprobs, [](float value) { return std::isfinite(value); }),
            "the log-probs are not finite; the adapter has diverged");
    result.loss += job.losses.empty() ? 0 : job.losses[datum](logprobs, slopes);
  } catch (const InputError& error) {
    fail("datum ", datum, ": ", error.what());
  }
  result.logprobs.emplace_back(logprobs.begin(), logprobs.end());
}

}  // namespace

void TrainingQueue::push(TrainingJob job) {
  const auto found = std::ranges::find_if(queues_, [&](const Queue& queue) {
    return !queue.jobs.empty() && queue.jobs.front().weights == job.weights;
  });
  (found == queues_.end() ? queues_.emplace_back() : *found).jobs.push_back(std::move(job));
}

Index TrainingQueue::size() const {
  Index jobs = 0;
  for (const Queue& queue : queues_) {
    jobs += std::ssize(queue.jobs);
  }
  return jobs;
}

bool TrainingQueue::run_tasks() {
  queues_.remove_if([](const Queue& queue) { return queue.jobs.empty(); });
  bool any = false;
  for (Queue& queue : queues_) {
    any |= !queue.in_pass && run_task(queue);
  }
  return any;
}

bool TrainingQueue::run_task(Queue& queue) {
  const TrainingJob& first = queue.jobs.front();
  if (queue.aside.valid()) {
    if (queue.aside.wait_for(Seconds(0)) != std::future_status::ready) {
      return false;
    }
    finish(queue, [&](TrainingJob& job) {
      queue.aside.get();
      job.callback.done({});
    });
    return true;
  }
  if (!first.session->over() &&
      (!first.task || (first.aside && has_aside(first.session->tenant)))) {
    return false;
  }
  std::exception_ptr error;
  try {
    first.session->check();
    first.task();
    if (first.aside) {
      queue.aside = std::async(std::launch::async, first.aside);
      return true;
    }
  } catch (...) {
    error = std::current_exception();
  }
  finish(queue, [&](TrainingJob&) {
    if (error) {
      std::rethrow_exception(error);
    }
  });
  return true;
}

bool TrainingQueue::has_aside(const Tenant& tenant) const {
  return std::ranges::any_of(queues_, [&](const Queue& queue) {
    return queue.aside.valid() && &queue.jobs.front().session->tenant == &tenant;
  });
}

TrainingQueue::Done TrainingQueue::run_pass() {
  std::vector<Part> parts = choose_parts();
  if (parts.empty()) {
    return {};
  }
  Done done{.jobs = std::ssize(parts)};
  for (const Part& part : parts) {
    done.tokens += part.tokens;
    part.queue->in_pass = true;
  }
  const Index outer = std::exchange(most_tokens_, done.tokens / 4);
  const Index outer_bytes = working_bytes_;
  try {
    take_memory(done.tokens);
    compute(parts);
  } catch (...) {
    for (Part& part : parts) {
      part.error = std::current_exception();
    }
  }
  most_tokens_ = outer;
  set_working_bytes(outer_bytes);
  for (const Part& part : parts) {
    part.queue->in_pass = false;
    conclude(part);
  }
  return done;
}

// A prefix that a datum shares with the one before it is computed once, and so counts once.
TrainingQueue::Part TrainingQueue::next_part(Queue& queue) const {
  const std::vector<Datum>& data = queue.jobs.front().pass.data;
  const Index first = std::ssize(queue.result.logprobs);
  Part part{&queue, first, first, 0};
  for (; part.end < std::ssize(data); ++part.end) {
    const std::vector<Token>& tokens = data[part.end].tokens;
    const auto fresh = part.end == first
                           ? tokens.begin()
                           : std::ranges::mismatch(tokens, data[part.end - 1].tokens).in1;
    const Index cost = std::max<Index>(1, tokens.end() - fresh);
    const Index most = micro_batch_limit(batching_.micro_batch_tokens, fresh - tokens.begin());
    if (part.end > first && part.tokens + cost > most) {
      break;
    }
    part.tokens += cost;
  }
  return part;
}

// Whoever has waited longest goes first, and others fill what is left of the pass.
std::vector<TrainingQueue::Part> TrainingQueue::choose_parts() {
  std::list<Queue*> ready;
  for (Queue& queue : queues_) {
    if (!queue.in_pass && !queue.jobs.empty() && !queue.jobs.front().task &&
        queue.jobs.front().session->tenant.tokens.ready()) {
      ready.push_back(&queue);
    }
  }
  const auto place = [&](const Queue* queue) {
    return std::pair(turns_[&queue->jobs.front().session->tenant], queue->turn);
  };
  ready.sort([&](const Queue* a, const Queue* b) { return place(a) < place(b); });
  std::vector<Part> parts;
  Index tokens = 0;
  for (Queue* queue : ready) {
    const TrainingJob& job = queue->jobs.front();
    const Part part = next_part(*queue);
    const bool joins =
        parts.empty() || (job.pass.backward == parts[0].queue->jobs.front().pass.backward &&
                          tokens + part.tokens <= batching_.pass_tokens);
    // A part that has all the memory to itself cannot gain by waiting.
    const bool alone = parts.empty() && working_bytes_ == 0;
    if (joins && tokens + part.tokens <= most_tokens_ &&
        (alone || room_.bytes_of(tokens + part.tokens) <= free_bytes())) {
      parts.push_back(part);
      tokens += part.tokens;
      job.session->tenant.tokens.spend(static_cast<double>(part.tokens));
      turns_[&job.session->tenant] = queue->turn = ++turn_;
    }
  }
  return parts;
}

Index TrainingQueue::free_bytes() const {
  return room_.reserved + pool_.lendable() - working_bytes_;
}

void TrainingQueue::take_memory(Index tokens) {
  const Index needed = room_.bytes_of(tokens);
  require(needed <= free_bytes(), "a pass over ", tokens, " tokens needs ",
          divide_up(needed, kMegabyte), " MB, but the server's memory budget has ",
          free_bytes() / kMegabyte,
          " MB left; shorten the longest rows, finish a session, or raise memory_mb");
  set_working_bytes(working_bytes_ + needed);
}

void TrainingQueue::set_working_bytes(Index bytes) {
  working_bytes_ = bytes;
  pool_.lend(std::max<Index>(0, bytes - room_.reserved));
}

void TrainingQueue::compute(std::vector<Part>& parts) {
  const bool backward = parts[0].queue->jobs.front().pass.backward;
  std::vector<Engine::Line> lines;
  for (const Part& part : parts) {
    const TrainingJob& job = part.queue->jobs.front();
    if (backward && !part.queue->begun) {
      engine_.begin_gradient(job.weights->id);
      part.queue->begun = true;
    }
    for (Index datum = part.first; datum < part.end; ++datum) {
      lines.push_back({job.pass.base ? kNoAdapter : job.weights->id, &job.pass.data[datum]});
    }
  }
  const std::vector<float> logprobs = engine_.forward(lines, backward);
  std::vector<float> slopes(logprobs.size());
  Index offset = 0;
  for (Part& part : parts) {
    const PassJob& job = part.queue->jobs.front().pass;
    for (Index datum = part.first; datum < part.end; ++datum) {
      const Index cells = job.data[datum].cells();
      try {
        score_datum(job, datum, view(logprobs).slice(offset, cells),
                    view(slopes).slice(offset, cells), part.queue->result);
      } catch (...) {
        part.error = part.error ? part.error : std::current_exception();
      }
      offset += cells;
    }
  }
  if (backward) {
    engine_.backward(slopes);
  }
}

void TrainingQueue::conclude(const Part& part) {
  Queue& queue = *part.queue;
  if (!part.error && part.end < std::ssize(queue.jobs.front().pass.data)) {
    return;
  }
  finish(queue, [&](TrainingJob& job) {
    if (part.error) {
      std::rethrow_exception(part.error);
    }
    require(!job.pass.backward || engine_.gradient_norm(job.weights->id) < kLargestGradient,
            "the gradient is not finite, or too large for the optimiser; none of it was kept");
    job.callback.done(std::move(queue.result));
  });
}

// Ends the first job, which fails if `deliver` throws.
void TrainingQueue::finish(Queue& queue, const std::function<void(TrainingJob&)>& deliver) {
  TrainingJob job = std::move(queue.jobs.front());
  queue.jobs.pop_front();
  bool succeeded = true;
  try {
    deliver(job);
  } catch (...) {
    succeeded = false;
    job.callback.failed(std::current_exception());
  }
  queue.result = {};
  if (std::exchange(queue.begun, false)) {
    engine_.end_gradient(job.weights->id, succeeded);
  }
}

}  // namespace cohort::server
