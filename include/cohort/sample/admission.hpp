// Which of the sampler's sequences run: first come, first served, while the cache has room.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "cohort/sample/cache_room.hpp"
#include "cohort/sample/generation.hpp"

namespace cohort::detail {

/// When the running replies outgrow the cache, the youngest are paused. They go on before any new
/// one starts, from what the cache still has of them, and draw the same tokens.
template <class T>
class Admission {
 public:
  std::vector<Generation<T>> running;

  Admission(const ModelConfig& config, const SamplerOptions& options)
      : room_(config, options), most_(options.max_sequences) {}

  bool idle() const { return running.empty() && paused_.empty() && waiting_.empty(); }

  Index submit(Request<T> request) {
    waiting_.push_back({std::make_shared<const Request<T>>(std::move(request)), next_ticket_, 0});
    return next_ticket_++;
  }

  void cancel(Index ticket, CacheIndex& index) {
    const auto is_its = [&](const Generation<T>& one) { return one.completion.ticket == ticket; };
    for (Generation<T>& generation : running) {
      if (is_its(generation)) {
        index.release(generation.path);
      }
    }
    std::erase_if(running, is_its);
    std::erase_if(paused_, is_its);
    std::erase_if(waiting_, [&](const Waiting& waiting) { return waiting.ticket == ticket; });
  }

  /// Pauses, resumes and starts sequences for the next step. One always runs.
  void update(CacheIndex& index) {
    while (running.size() > 1 && outgrows_cache()) {
      const auto youngest = std::ranges::max_element(running, {}, [](const Generation<T>& one) {
        return std::pair(one.completion.ticket, one.completion.sample);
      });
      index.release(youngest->path);
      paused_.push_front(std::move(*youngest));
      running.erase(youngest);
    }
    if (!paused_.empty() || !waiting_.empty()) {
      admit();
    }
  }

  std::vector<const Completion*> under_way() const {
    std::vector<const Completion*> completions;
    const auto add = [&](const Generation<T>& one) { completions.push_back(&one.completion); };
    std::ranges::for_each(running, add);
    std::ranges::for_each(paused_, add);
    return completions;
  }

  /// How many more tokens the running sequences may draw, with at most so many for each.
  Index tokens_to_come(Index most) const {
    Index tokens = 0;
    for (const Generation<T>& generation : running) {
      tokens += std::min(most, generation.request->options.max_tokens - generation.drawn());
    }
    return tokens;
  }

 private:
  struct Waiting {
    std::shared_ptr<const Request<T>> request;
    Index ticket;
    Index next_sample;
  };

  class Prompts {
   public:
    bool is_new(const Request<T>& request) {
      return seen_.emplace(request.adapter, request.prompt).second;
    }

   private:
    std::set<std::tuple<const Adapter<T>* const&, const std::vector<Token>&>> seen_;
  };

  bool outgrows_cache() const {
    const auto overdrawn = [&](bool sharing) {
      Prompts prompts;
      CacheRoom room = room_;
      for (const Generation<T>& one : running) {
        room.hold(*one.request, !sharing || prompts.is_new(*one.request), one.drawn() + 1);
      }
      return room.overdrawn();
    };
    return overdrawn(false) && overdrawn(true);  // the first compares no prompts
  }

  void admit() {
    Prompts prompts;
    CacheRoom room = room_;
    const auto has_room = [&](const Request<T>& request, Index drawn) {
      room.promise(request, prompts.is_new(request), drawn);
      return running.empty() || (std::ssize(running) < most_ && !room.overdrawn());
    };
    for (const Generation<T>& generation : running) {
      if (!has_room(*generation.request, generation.drawn())) {
        return;
      }
    }
    while (!paused_.empty() && has_room(*paused_.front().request, paused_.front().drawn())) {
      running.push_back(std::move(paused_.front()));
      paused_.pop_front();
    }
    while (paused_.empty() && !waiting_.empty() && has_room(*waiting_.front().request, 0)) {
      Waiting& next = waiting_.front();
      running.emplace_back(next.request, next.ticket, next.next_sample);
      if (++next.next_sample == next.request->samples) {
        waiting_.pop_front();
      }
    }
  }

  CacheRoom room_;  // with nothing promised
  Index most_;
  std::deque<Generation<T>> paused_;  // the oldest first
  std::deque<Waiting> waiting_;
  Index next_ticket_ = 0;
};

}  // namespace cohort::detail
