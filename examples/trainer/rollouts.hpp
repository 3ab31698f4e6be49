// Where a run's episodes come from: the built-in sampler, or an external engine that may run ahead.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "cohort/rollout/run_ahead.hpp"
#include "tasks.hpp"

namespace cohort::cli {

/// The external engine failed, and the adapter is unharmed.
class EngineFailure : public Error {
 public:
  using Error::Error;
};

class Rollouts {
 public:
  /// Reaches the external engine, if there is one. The arguments must outlive this object.
  Rollouts(const Config& config, Tasks& tasks, Engine& engine, Loader<Item>& loader);

  /// The episodes of the loader's next items. `batch` counts up by one, and `wanted_after` is how
  /// many more batches the run is sure to take.
  std::vector<Episode> next(Index batch, Index wanted_after, const Tasks::Progress& progress);

  /// Where each task of the last `next` stands in the data.
  const std::vector<std::string>& sources() const { return sources_; }

  /// The loader's state before the first batch that `next` has not given out.
  Json loader_state() const { return places_.empty() ? loader_.state() : places_.front(); }

  /// How many attempts the external engine has had to repeat since the last call.
  Index take_retries() { return std::exchange(retries_, 0); }

 private:
  struct Played {
    std::vector<Episode> episodes;
    std::vector<std::string> sources;
    Index retries;
  };

  RunAhead<Played>::Job plan(Index batch);
  std::vector<Episode> play(Sampling& sampler, const std::vector<Item>& items, Index batch,
                            const Tasks::Progress& progress);

  Tasks& tasks_;
  Engine& engine_;
  Loader<Item>& loader_;
  Index run_ahead_;
  std::optional<std::string> baseline_key_;  // of an estimator that needs a greedy episode
  std::unique_ptr<External> external_;
  std::deque<Json> places_;  // of the loader, before each batch that is planned
  std::vector<std::string> sources_;
  Index retries_ = 0;
  RunAhead<Played> ahead_;  // last, so that its jobs end first
};

}  // namespace cohort::cli
