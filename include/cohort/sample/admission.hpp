// Which of the sampler's sequences run: first come, first served, while the cache has room.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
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
///
/// Among several clients, those of the client that holds most are paused first, and a client that
/// holds under half as much as another does not wait in the queue.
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
    if (!paused_.empty() || !waiting_.empty()) {
      admit_small_clients();
    }
    while (running.size() > 1 && (std::ssize(running) > most_ || outgrows_cache())) {
      pause_one(index);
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

  struct Holding {
    Index tokens = 0;
    Index sequences = 0;
    const Generation<T>* oldest = nullptr;
  };

  std::map<std::uint64_t, Holding> holdings() const {
    std::map<std::uint64_t, Holding> all;
    for (const Generation<T>& one : running) {
      Holding& own = all[one.request->client];
      own.tokens += std::ssize(one.tokens);
      if (own.sequences++ == 0 || one.arrival() < own.oldest->arrival()) {
        own.oldest = &one;
      }
    }
    return all;
  }

  // A client's only sequence goes last.
  void pause_one(CacheIndex& index) {
    const auto held = holdings();
    const auto chosen = std::ranges::max_element(running, {}, [&](const Generation<T>& one) {
      const Holding& own = held.at(one.request->client);
      return std::tuple(own.sequences > 1, own.tokens, one.arrival());
    });
    index.release(chosen->path);
    paused_.push_front(std::move(*chosen));
    running.erase(chosen);
  }

  // `update` then makes room for them, which must leave every client one sequence.
  void admit_small_clients() {
    auto held = holdings();
    const auto overtakes = [&](const Request<T>& request, Index drawn) {
      const auto own = held.find(request.client);
      const Index tokens =
          std::ssize(request.prompt) + drawn + (own == held.end() ? 0 : own->second.tokens);
      if (std::ranges::none_of(held,
                               [&](auto& other) { return other.second.tokens > 2 * tokens; })) {
        return false;
      }
      CacheRoom room = room_;
      room.hold(request, true, drawn + 1);
      for (const auto& [client, holding] : held) {
        room.hold(*holding.oldest->request, true, holding.oldest->drawn() + 1);
      }
      return std::ssize(held) < most_ && !room.overdrawn();
    };
    for (auto one = paused_.begin(); one != paused_.end();) {
      if (overtakes(*one->request, one->drawn())) {
        one = resume(one);
        held = holdings();
      } else {
        ++one;
      }
    }
    for (auto one = waiting_.begin(); one != waiting_.end();) {
      if (overtakes(*one->request, 0)) {
        one = start(one);
        held = holdings();
      } else {
        ++one;
      }
    }
  }

  // These two return what is next in their queue.
  auto resume(typename std::deque<Generation<T>>::iterator one) {
    running.push_back(std::move(*one));
    return paused_.erase(one);
  }

  auto start(typename std::deque<Waiting>::iterator one) {
    running.emplace_back(one->request, one->ticket, one->next_sample);
    return ++one->next_sample == one->request->samples ? waiting_.erase(one) : one;
  }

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
      resume(paused_.begin());
    }
    while (paused_.empty() && !waiting_.empty() && has_room(*waiting_.front().request, 0)) {
      start(waiting_.begin());
    }
  }

  CacheRoom room_;  // with nothing promised
  Index most_;
  std::deque<Generation<T>> paused_;  // the last to be paused first
  std::deque<Waiting> waiting_;
  Index next_ticket_ = 0;
};

}  // namespace cohort::detail
