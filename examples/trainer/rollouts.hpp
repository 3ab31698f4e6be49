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
  struct Played {
    std::vector<Episode> episodes;
    std::vector<std::string> sources;  // where each task stands in the data
    Index retries;                     // attempts that the external engine had to repeat
  };

  /// Reaches the external engine, if there is one. The arguments must outlive this object.
  Rollouts(const Config& config, Tasks& tasks, Engine& engine, Loader<Item>& loader);

  /// The episodes of the loader's next items. `batch` counts up by one, and `wanted_after` is how
  /// many more batches the run is sure to take.
  Played next(Index batch, Index wanted_after, const Tasks::Progress& progress);

  /// The loader's state before the first batch that `next` has not given out.
  Json loader_state() const { return places_.empty() ? loader_.state() : places_.front(); }

 private:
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
  RunAhead<Played> ahead_;   // last, so that its jobs end first
};

}  // namespace cohort::cli
