#include "rollouts.hpp"

#include <algorithm>

#include "cohort/advantage/by_name.hpp"

namespace cohort::cli {
namespace {

std::vector<std::string> sources_of(const std::vector<Item>& items) {
  std::vector<std::string> sources(items.size());
  std::ranges::transform(items, sources.begin(), &Item::where);
  return sources;
}

}  // namespace

Rollouts::Rollouts(const Config& config, Tasks& tasks, Engine& engine, Loader<Item>& loader)
    : tasks_(tasks),
      engine_(engine),
      loader_(loader),
      run_ahead_(config.run_ahead),
      external_(tasks.workspace().reach_external()) {
  const AnyEstimator estimator = estimator_by_name(config.advantage);
  if (const Remax* remax = std::get_if<Remax>(&estimator.chosen)) {
    baseline_key_ = remax->key;
  }
}

Rollouts::Played Rollouts::next(Index batch, Index wanted_after, const Tasks::Progress& progress) {
  if (!external_) {
    const std::vector<Item> items = loader_.next();
    return {play(engine_, items, batch, progress), sources_of(items), 0};
  }
  Played played = ahead_.next(
      std::min(run_ahead_, wanted_after), [&] { return plan(batch + ahead_.pending()); },
      [&] { progress(0, 0); });
  places_.pop_front();
  return played;
}

RunAhead<Rollouts::Played>::Job Rollouts::plan(Index batch) {
  places_.push_back(loader_.state());
  return [this, batch, items = loader_.next(),
          adapter = engine_.snapshot()](const std::atomic<bool>& cancelled) {
    const auto stop_if_cancelled = [&](Index, Index) {
      if (cancelled) {
        throw Error("the rollout was cancelled");
      }
    };
    const Index before = external_->retries();
    try {
      external_->load(adapter, engine_.adapter());
      std::vector<Episode> episodes = play(*external_, items, batch, stop_if_cancelled);
      return Played{std::move(episodes), sources_of(items), external_->retries() - before};
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      throw EngineFailure(error.what());
    }
  };
}

std::vector<Episode> Rollouts::play(Sampling& sampler, const std::vector<Item>& items, Index batch,
                                    const Tasks::Progress& progress) {
  std::vector<Episode> episodes = tasks_.play(sampler, items, batch, progress);
  if (baseline_key_) {
    const Evaluation greedy = tasks_.evaluate(sampler, items, {}, progress);
    for (Episode& episode : episodes) {
      const Episode& baseline = greedy.episodes[episode.id.task.number()];
      if (!baseline.reward) {
        episode.experiences.clear();
        episode.reward.reset();
        episode.failure = "its greedy baseline has none: " + baseline.failure;
      }
      for (Experience& row : episode.experiences) {
        row.metrics[*baseline_key_] = baseline.reward.value_or(0);
      }
    }
  }
  return episodes;
}

}  // namespace cohort::cli
