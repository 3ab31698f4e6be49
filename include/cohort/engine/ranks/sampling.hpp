// Sampling on several replicas. Rank 0's Dispatcher deals the requests out, and at each step every
// rank's Outpost takes the news, steps its own sampler and reports.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cohort/engine/ranks/wire.hpp"

namespace cohort::detail {

struct Submission {
  Index ticket = 0;
  int replica = 0;
  AdapterId adapter = kNoAdapter;
  Request<> request{};
};

/// What has happened on rank 0 since the last step.
struct News {
  std::vector<Index> cancelled{};
  std::vector<Submission> submitted{};
};

struct StepReport {
  std::vector<Completion> ended{};
  std::vector<Completion> added{};  ///< what each completion under way has gained
  std::optional<Index> failed{};    ///< the ticket of a RequestError
  std::string failure{};
};

inline auto members(Submission& it) {
  return listed(it, it.ticket, it.replica, it.adapter, it.request);
}

inline auto members(News& it) {
  return listed(it, it.cancelled, it.submitted);
}

inline auto members(StepReport& it) {
  return listed(it, it.ended, it.added, it.failed, it.failure);
}

class Outpost {
 public:
  StepReport step(Engine& sampler, int replica, News news) {
    const std::set<Index> cancelled(news.cancelled.begin(), news.cancelled.end());
    std::erase_if(open_, [&](const auto& entry) {
      if (cancelled.contains(entry.second.ticket)) {
        sampler.cancel(entry.first);
        return true;
      }
      return false;
    });
    for (Submission& one : news.submitted) {
      if (one.replica == replica) {
        const Open open{one.ticket, one.request.samples};
        one.request.adapter = sampler.adapter(one.adapter);
        open_[sampler.submit(std::move(one.request))] = open;
      }
    }
    StepReport report;
    try {
      report.ended = open_.empty() ? report.ended : sampler.step();
    } catch (const RequestError& error) {
      report.failed = open_.at(error.ticket()).ticket;
      report.failure = error.what();
      open_.erase(error.ticket());
    }
    for (Completion& completion : report.ended) {
      const auto open = open_.find(completion.ticket);
      completion.ticket = open->second.ticket;
      if (--open->second.samples == 0) {
        open_.erase(open);
      }
    }
    report_progress(sampler.under_way(), report);
    return report;
  }

 private:
  /// Adds what is new in the sampler's `under_way`.
  void report_progress(const std::vector<const Completion*>& under_way, StepReport& report) {
    for (const Completion* whole : under_way) {
      Open& open = open_.at(whole->ticket);
      const std::size_t tokens = whole->tokens.size();
      const std::size_t told = std::exchange(open.told[whole->sample], tokens);
      const auto tail = [&](const auto& values) {
        const std::size_t first = told == 0 ? 0 : values.size() / tokens * told;
        return std::decay_t<decltype(values)>(values.begin() + first, values.end());
      };
      Completion& added = report.added.emplace_back(told == 0 ? *whole : Completion());
      added.ticket = open.ticket;
      added.sample = whole->sample;
      added.tokens = tail(whole->tokens);
      added.logprobs = tail(whole->logprobs);
      added.top = tail(whole->top);
    }
  }

  struct Open {
    Index ticket = 0;                     // rank 0's
    Index samples = 0;                    // that have not ended
    std::map<Index, std::size_t> told{};  // how many tokens of each sample
  };

  std::map<Index, Open> open_;  // by the sampler's ticket
};

class Dispatcher {
 public:
  explicit Dispatcher(int replicas) : loads_(replicas) {}

  /// The request has been checked.
  Index submit(Request<> request, AdapterId adapter) {
    const Index ticket = next_ticket_++;
    const auto [key, replica] = place(request, adapter);
    open_[ticket] = {key, request.samples};
    news_.submitted.push_back({ticket, replica, adapter, std::move(request)});
    return ticket;
  }

  void cancel(Index ticket) {
    if (!open_.contains(ticket)) {
      return;
    }
    close(ticket);
    std::erase_if(ended_, [&](const Completion& one) { return one.ticket == ticket; });
    std::erase_if(failures_, [&](const RequestError& one) { return one.ticket() == ticket; });
    std::erase_if(under_way_, [&](const auto& entry) { return entry.first.first == ticket; });
    if (std::erase_if(news_.submitted, [&](const auto& one) { return one.ticket == ticket; }) ==
        0) {
      news_.cancelled.push_back(ticket);
    }
  }

  bool idle() const { return open_.empty(); }

  /// `step_all(news)` gives the ranks' reports. Each failed request is thrown in a call of its own.
  template <class StepAll>
  std::vector<Completion> step(const StepAll& step_all) {
    if (failures_.empty() && !idle()) {
      for (StepReport& report : step_all(std::exchange(news_, {}))) {
        take(std::move(report));
      }
    }
    if (!failures_.empty()) {
      const RequestError error = failures_.front();
      cancel(error.ticket());
      throw RequestError(error);
    }
    for (const Completion& completion : ended_) {
      if (--open_.at(completion.ticket).samples == 0) {
        close(completion.ticket);
      }
    }
    return std::exchange(ended_, {});
  }

  std::vector<const Completion*> under_way() const {
    std::vector<const Completion*> all;
    for (const auto& entry : under_way_) {
      all.push_back(&entry.second);
    }
    return all;
  }

 private:
  using Key = std::uint64_t;             // of an adapter and a prompt
  using Load = std::pair<Index, Index>;  // samples, then prompt tokens

  struct Open {
    Key key;
    Index samples;  // that have not been returned
  };

  struct Group {
    int replica = 0;
    Load load{};
    Index requests = 0;
  };

  // Requests with one prompt are a group, and stay together. A later turn of a conversation goes
  // where its history is cached, unless that replica is overloaded. Others go to the idlest.
  std::pair<Key, int> place(const Request<>& request, AdapterId adapter) {
    constexpr std::size_t kRemembered = 1 << 16;
    int replica = static_cast<int>(std::ranges::min_element(loads_) - loads_.begin());
    const Index overloaded = 2 * loads_[replica].first + 2 * request.samples;
    RandomStream hash = RandomStream().fork(adapter);
    for (const Token token : request.prompt) {
      const auto home = homes_.find(hash.bits(0));
      replica =
          home != homes_.end() && loads_[home->second].first < overloaded ? home->second : replica;
      hash = hash.fork(token);
    }
    const Key key = hash.bits(0);
    Group& group = groups_[key];
    if (group.requests++ == 0) {
      group = {replica, {request.samples, std::ssize(request.prompt)}, 1};
      add_load(group, 1);
      if (homes_.size() == kRemembered) {
        homes_.clear();
      }
      homes_[key] = replica;
    }
    return {key, group.replica};
  }

  void add_load(const Group& group, Index sign) {
    loads_[group.replica].first += sign * group.load.first;
    loads_[group.replica].second += sign * group.load.second;
  }

  void close(Index ticket) {
    const auto group = groups_.find(open_.extract(ticket).mapped().key);
    if (--group->second.requests == 0) {
      add_load(group->second, -1);
      groups_.erase(group);
    }
  }

  void take(StepReport report) {
    for (Completion& added : report.added) {
      Completion& whole = under_way_[{added.ticket, added.sample}];
      if (whole.tokens.empty()) {
        whole = std::move(added);
        continue;
      }
      whole.tokens.insert(whole.tokens.end(), added.tokens.begin(), added.tokens.end());
      whole.logprobs.insert(whole.logprobs.end(), added.logprobs.begin(), added.logprobs.end());
      whole.top.insert(whole.top.end(), added.top.begin(), added.top.end());
    }
    for (Completion& completion : report.ended) {
      under_way_.erase({completion.ticket, completion.sample});
      ended_.push_back(std::move(completion));
    }
    if (report.failed) {
      failures_.emplace_back(*report.failed, report.failure);
    }
  }

  News news_;
  std::map<Index, Open> open_;
  std::unordered_map<Key, Group> groups_;
  std::unordered_map<Key, int> homes_;
  std::vector<Load> loads_;
  std::vector<Completion> ended_;
  std::deque<RequestError> failures_;
  std::map<std::pair<Index, Index>, Completion> under_way_;  // by ticket and sample
  Index next_ticket_ = 0;
};

}  // namespace cohort::detail
