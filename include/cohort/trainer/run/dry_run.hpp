// Says what a run would do and take, from its rows and from a rehearsal of a few steps.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cohort/core/duration.hpp"
#include "cohort/trainer/run/learner.hpp"
#include "cohort/trainer/run/row_survey.hpp"
#include "cohort/trainer/run/testing.hpp"

namespace cohort::detail {

/// The rehearsal is the real thing on fewer rows. Its time is scaled by the work that is left out,
/// and its peak of memory is raised by what longer rollouts would keep.
class DryRun {
 public:
  explicit DryRun(RunConfig config) : run_(std::move(config), kShownRows), rows_(run_) {}

  OrderedJson run() {
    show_rows();
    show_plan();
    engine_ = run_.tasks.workspace().load_engine(run_.limits);
    rehearse();
    run_.tasks.finish_programs();
    show_replies();
    show_estimates();
    return found_;
  }

 private:
  static constexpr Index kShownRows = 3;
  static constexpr double kSeconds = 10;  // of steps, unless the least of them take longer

  static Index megabytes(Index bytes) { return divide_up(bytes, kMegabyte); }
  static double ratio(Index a, Index b) { return static_cast<double>(a) / static_cast<double>(b); }
  bool is_rl() const { return settings_.mode == "rl"; }

  bool plays_tests() const {
    return std::ranges::any_of(run_.data.test,
                               [](const Item& item) { return item.task.has_value(); });
  }

  void show_rows() {
    run_.tasks.show_preview();
    const std::optional<Index> size = run_.data.train_size;
    found_ = {{"rows", json_or_null(size)},
              {"test_rows", run_.data.test.size()},
              {"skipped_rows", run_.data.train_skipped->count + run_.data.test_skipped.count},
              {"steps", settings_.steps},
              {"epochs", nullptr}};
    std::string epochs;
    if (size) {
      const double passes = ratio(settings_.steps * settings_.prompts_per_step, *size);
      found_["epochs"] = passes;
      epochs = concat(", which is epochs = ", std::round(100 * passes) / 100);
    }
    settings_.say(size ? concat(*size) : "streamed", " rows to train on, and ",
                  run_.data.test.size(), " to test on; ", settings_.steps, " steps of ",
                  settings_.prompts_per_step, " rows", epochs);
    for (const SkippedRows& skipped : {*run_.data.train_skipped, run_.data.test_skipped}) {
      if (skipped.count > 0) {
        settings_.warn(skipped.summary());
      }
    }
    show_lengths("prompt_tokens", "prompts", rows_.prompts);
    show_lengths("trained_tokens", "trained parts", rows_.trained);
    show_lengths("row_tokens", "whole rows", rows_.examples);
    settings_.say("the longest", size ? "" : " of the first rows", " is ", rows_.longest,
                  ", and the context has ", run_.tasks.workspace().model().context, " tokens");
  }

  void show_lengths(const char* key, const char* what, const std::vector<Index>& lengths) {
    if (!lengths.empty()) {
      found_[key] = quantiles_of(lengths);
      settings_.say(what, ": ", quantiles_text(found_[key]));
    }
  }

  void show_plan() {
    const ModelConfig& model = run_.tasks.workspace().model();
    const MemoryJob job = job_of(settings_, run_.tasks.workspace(), run_.tasks.longest_row());
    const MemoryPlan& limits = run_.limits;
    const bool samples = is_rl() || plays_tests();
    const Index weights = weight_bytes(model, job.stored_bytes, job.tensor_parallel, job.gpu);
    const Index adapter = 4 * parameter_count(model, job.lora) * Index{sizeof(float)};
    const Index cache = samples ? cache_bytes(limits.sampler.cache_tokens) : 0;
    const Index activations = std::max(limits.sampler.kept_bytes, limits.update.activation_bytes);
    found_["plan"] = {{"weights_mb", megabytes(weights)},
                      {"adapter_mb", megabytes(adapter)},
                      {"most_cache_mb", megabytes(cache)},
                      {"most_activations_mb", megabytes(activations)},
                      {"micro_batch_tokens", limits.update.micro_batch_tokens}};
    settings_.say("memory plan: ", megabytes(weights), " MB of weights in ", settings_.model_mode,
                  ", ", megabytes(adapter), " MB for the adapter and its optimiser, ",
                  samples ? concat("up to ", megabytes(cache), " MB of KV cache, ") : "", "up to ",
                  megabytes(activations), " MB of saved activations, and micro-batches of ",
                  limits.update.micro_batch_tokens, " tokens");
  }

  // Enough rows to fill the sampler's batch, or two micro-batches. More would take as long each.
  Index rows_per_step() const {
    const auto mean = static_cast<Index>(std::ceil(rows_.mean_tokens));
    const Index enough =
        is_rl() ? divide_up(2 * run_.limits.sampler.max_sequences, settings_.group_size)
                : divide_up(2 * run_.limits.update.micro_batch_tokens, mean);
    return std::min(settings_.prompts_per_step, enough * engine_->replicas());
  }

  void rehearse() {
    Settings small = settings_;
    small.prompts_per_step = rows_per_step();
    small.run_ahead = 0;
    std::vector<Item> items = rows_.first;
    if (!is_rl()) {  // the first step then reaches the run's peak
      items.insert(items.begin(), rows_.heaviest.begin(),
                   rows_.heaviest.begin() + small.prompts_per_step);
    }
    const LoaderOptions in_order{.batch_size = small.prompts_per_step, .shuffle = false};
    Loader<Item> loader(Dataset<Item>(items), in_order);
    Loader<Item> same_rows(Dataset<Item>(items), in_order);
    Learner learner(small, run_.stages, run_.limits, run_.tasks, *engine_, loader);
    place_adapter(learner);
    first_step_ = learner.steps_done();
    start_seconds_ = watch_.seconds();
    rehearse_test();

    const Stopwatch watch;
    const auto goes_on = [&] {
      const Index taken = std::ssize(steps_);
      return taken < steps_left() &&
             (taken < 2 || watch.seconds() < (taken < 4 ? 4 : 1) * kSeconds);
    };
    while (goes_on()) {
      const Step step = learner.step([&](Index done, Index total) {
        settings_.show_progress(concat("rehearsing step ", steps_.size() + 1), done, total);
      });
      const double work = is_rl() ? ratio(small.prompts_per_step, settings_.prompts_per_step)
                                  : static_cast<double>(tokens_of(same_rows.next())) /
                                        (rows_.mean_tokens * ratio(settings_.prompts_per_step, 1));
      steps_.push_back({step.metrics.at("step_seconds").get<double>(), work});
      note_episodes(step.episodes);
    }

    const Stopwatch saving;
    const auto folder = temporary_folder();
    engine_->save_checkpoint(kPolicy, *folder / "checkpoint.safetensors", Json::object());
    engine_->save_adapter(kPolicy, *folder);
    save_seconds_ = saving.seconds();
  }

  void place_adapter(Learner& learner) {
    const RunFiles files{settings_.out};
    const auto saved = settings_.out.empty() ? std::nullopt : files.checkpoints.latest();
    require(!saved || settings_.resume, files.folder.string(), " already holds a run; pass ",
            settings_.option("resume"), ", or choose another ", settings_.option("out"));
    if (!saved) {
      return run_.start(*engine_);
    }
    const Json state = run_.load_checkpoint(*engine_, *saved);
    learner.restore(field<Json>(state, "learner", saved->string()), saved->string());
    settings_.say("the run would resume after step ", learner.steps_done());
  }

  void rehearse_test() {
    const std::vector<Item>& all = run_.data.test;
    if (all.empty()) {
      return;
    }
    const bool plays = plays_tests();
    const Index enough = plays
                             ? divide_up(run_.limits.sampler.max_sequences, settings_.eval_samples)
                             : rows_per_step();
    const Index count = std::min(std::ssize(all), enough * engine_->replicas());
    std::vector<Item> some;
    for (Index i = 0; i < count; ++i) {
      some.push_back(all[i * std::ssize(all) / count]);
    }
    const TestResult result = run_test(run_, *engine_, some, 0, [&](Index done, Index total) {
      settings_.show_progress("rehearsing a test", done, total);
    });
    const double scale =
        plays ? ratio(std::ssize(all), count) : ratio(tokens_of(all), tokens_of(some));
    test_seconds_ = scale * result.metrics.at("eval_seconds").get<double>();
    test_tokens_ = distinct_tokens(experiences_of(result.episodes));
    whole_test_tokens_ = static_cast<Index>(scale * static_cast<double>(test_tokens_));
  }

  void note_episodes(const std::vector<Episode>& episodes) {
    std::map<std::pair<Label, Label>, std::vector<Episode>> groups;
    for (const Episode& episode : episodes) {
      groups[{episode.id.batch, episode.id.task}].push_back(episode);
      episodes_.push_back(episode);
      episodes_.back().experiences.clear();
    }
    Index tokens = 0;
    for (const auto& [id, group] : groups) {
      const Index own = distinct_tokens(experiences_of(group));
      group_tokens_ += {1, static_cast<double>(own)};
      tokens += own;
    }
    step_tokens_ = std::max(step_tokens_, tokens);
  }

  void show_replies() {
    if (episodes_.empty()) {
      return;
    }
    std::vector<Index> lengths(episodes_.size());
    std::ranges::transform(episodes_, lengths.begin(), &Episode::sampled_tokens);
    show_lengths("reply_tokens", "replies", lengths);
    const EpisodeStats stats = summarize(episodes_);
    found_.update({{"reward_mean", json_or_null(stats.reward_mean)},
                   {"truncated_fraction", stats.truncated_fraction},
                   {"groups", stats.groups},
                   {"uniform_groups", stats.uniform_groups}});
    found_.update(figures_of(stats.parts));
    settings_.say("of ", stats.count, " replies, ", std::round(100 * stats.truncated_fraction),
                  "% are cut short, and the mean reward is ",
                  std::round(1000 * stats.reward_mean.value_or(0)) / 1000, "; ",
                  stats.uniform_groups, " of ", stats.groups,
                  " groups have equal rewards, and teach nothing");
  }

  Index steps_left() const { return std::max<Index>(settings_.steps - first_step_, 0); }

  // The first step also pays for the memory that it touches, and does so once.
  double step_seconds() const {
    double seconds = 0;
    double work = 0;
    for (std::size_t i = steps_.size() > 1 ? 1 : 0; i < steps_.size(); ++i) {
      seconds += steps_[i].seconds;
      work += steps_[i].work;
    }
    return work > 0 ? seconds / work : 0;
  }

  Index cache_bytes(Index tokens) {
    SamplerOptions limits = run_.limits.sampler;
    limits.cache_tokens =
        std::min(limits.cache_tokens, tokens + tokens / 8);  // it grows in strides
    return CacheSize(run_.tasks.workspace().model(), settings_.tensor_parallel).bytes(limits);
  }

  Index rollout_bytes(Index step_tokens, Index test_tokens) {
    const Index kept = step_tokens * kept_token_bytes(run_.tasks.workspace().model());
    return (engine_->keeps_activations() ? std::min(kept, run_.limits.sampler.kept_bytes) : 0) +
           cache_bytes(std::max(step_tokens, test_tokens));
  }

  // The greatest of n sums of groups lies about √(2 ln n) − ½ deviations above their mean.
  Index longest_step_tokens() const {
    const Index taken = std::ssize(steps_);
    if (taken == 0 || (taken == steps_left() && steps_[0].work == 1)) {
      return step_tokens_;
    }
    const double groups = ratio(group_tokens_.count, taken) / steps_[0].work;
    const double deviations = std::max(std::sqrt(2 * std::log(steps_left())) - 0.5, 0.0);
    const double tokens =
        groups * group_tokens_.mean + deviations * std::sqrt(groups) * group_tokens_.deviation();
    return std::max(step_tokens_, static_cast<Index>(tokens) / engine_->replicas());
  }

  void show_estimates() {
    found_["memory_mb"] = nullptr;
    if (const std::optional<Index> peak = peak_memory(); peak && !settings_.on_gpu()) {
      const Index more = rollout_bytes(longest_step_tokens(), whole_test_tokens_) -
                         rollout_bytes(step_tokens_, test_tokens_);
      found_["memory_mb"] = megabytes(*peak + more);
      settings_.say("memory: about ", megabytes(*peak + more), " MB at the peak");
    }
    const double step = step_seconds();
    const double warm_up =
        steps_.empty() ? 0 : std::max(steps_[0].seconds - steps_[0].work * step, 0.0);
    const auto times = [&](Index every) {
      return static_cast<double>(times_due(every, first_step_ + 1, settings_.steps));
    };
    const double training = warm_up + step * static_cast<double>(steps_left()) +
                            save_seconds_ * times(settings_.checkpoint_every);
    const double tests = test_seconds_ * (times(settings_.eval_every) + (first_step_ == 0 ? 1 : 0));
    const double all = start_seconds_ + training + tests;
    found_.update({{"step_seconds", step},
                   {"train_seconds", training},
                   {"test_seconds", tests},
                   {"seconds", all}});
    settings_.say("time: about ", duration_text(all), " on ", engine_->description(), ", at ",
                  duration_text(step), " a step",
                  tests > 0 ? concat(" and with ", duration_text(tests), " of tests") : "",
                  is_rl() ? ", if the replies stay as long" : "");
    settings_.say("this is from a rehearsal of ", steps_.size(), " steps; nothing was saved");
  }

  struct Rehearsed {
    double seconds;
    double work;  // as a share of an average step's
  };

  Stopwatch watch_;
  Preparation run_;
  const Settings& settings_ = run_.settings;
  RowSurvey rows_;
  std::unique_ptr<Engine> engine_;
  OrderedJson found_;

  Index first_step_ = 0;
  std::vector<Rehearsed> steps_;
  std::vector<Episode> episodes_;
  double start_seconds_ = 0;
  double test_seconds_ = 0;  // of one whole test
  double save_seconds_ = 0;
  Moments group_tokens_;
  Index step_tokens_ = 0;  // the most in a rehearsed step
  Index test_tokens_ = 0;
  Index whole_test_tokens_ = 0;
};

}  // namespace cohort::detail
