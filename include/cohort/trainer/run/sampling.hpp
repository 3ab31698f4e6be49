// One Sampler type for the engine's own sampler and for an external one.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cohort/engine/engine.hpp"
#include "cohort/io/remote_sampler.hpp"

namespace cohort::detail {

struct Sampling {
  using scalar = float;

  Engine* engine;
  const Adapter<>* adapter;         ///< that its requests are to name
  RemoteSampler* remote = nullptr;  ///< takes the engine's place

  Index submit(Request<> request) const {
    return remote ? remote->submit(std::move(request)) : engine->submit(std::move(request));
  }

  std::vector<Completion> step() const { return remote ? remote->step() : engine->step(); }
  bool idle() const { return remote ? remote->idle() : engine->idle(); }
  void cancel(Index ticket) const { remote ? remote->cancel(ticket) : engine->cancel(ticket); }

  /// An external engine shows a reply only once it has ended.
  std::vector<const Completion*> under_way() const {
    return remote ? std::vector<const Completion*>() : engine->under_way();
  }
};

/// Replies that are drawn together end together, so those under way count for the share of
/// `max_tokens` that they have reached. The count never falls.
struct SmoothProgress {
  Sampling sampler;
  Index max_tokens;
  Index reached = 0;

  Index operator()(Index done, Index total) {
    Index tokens = 0;
    for (const Completion* reply : sampler.under_way()) {
      tokens += std::ssize(reply->tokens);
    }
    reached = std::max({reached, done, std::min(done + tokens / max_tokens, total - 1)});
    return reached;
  }
};

}  // namespace cohort::detail
