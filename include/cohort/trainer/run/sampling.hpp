// One Sampler type for the engine's own sampler and for an external one.
#pragma once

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
};

}  // namespace cohort::detail
