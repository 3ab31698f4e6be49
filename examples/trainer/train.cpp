// The `train` command: steps, tests and checkpoints in their order, and what it shows of them.
#include <csignal>

#include "cohort/train/score.hpp"
#include "commands.hpp"
#include "learner.hpp"
#include "limits.hpp"
#include "run_folder.hpp"

namespace cohort::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

// The first signal saves the last whole step; a second one stops at once.
void interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

struct Interruption {};

/// One line of text, with nothing in it that a terminal would obey.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, ' ');
  return text;
}

Transcript transcript_of(Index step, std::string title, const Episode& episode) {
  return {step, std::move(title), episode.reward, episode.transcript};
}

void show_episode(const Item& item, const Episode& episode) {
  say("  > {}", item.task && !item.task->messages.empty()
                    ? printable(item.task->messages.back().content)
                    : item.where);
  std::string text;
  for (std::size_t i = 1; i < episode.transcript.size(); ++i) {
    text += episode.transcript[i].text;
  }
  say("    {}{}  [reward {}]", printable(episode.turns > 1 ? text : episode.response),
      episode.truncated() ? "..." : "",
      episode.reward ? fmt::format("{:.3g}", *episode.reward) : "missing");
}

void show_step(const StepResult& result, Index steps) {
  const Record& metrics = result.metrics;
  std::string line = fmt::format("step {:>4}/{}", metrics.at("step").get<Index>(), steps);
  for (const auto& [key, format] : {std::pair{"reward_mean", "reward {:.3f}"},
                                    {"loss", "loss {:+.4f}"},
                                    {"response_length_mean", "length {:5.1f}"},
                                    {"entropy", "entropy {:.2f}"},
                                    {"kl", "kl {:.4f}"},
                                    {"logprob_gap_max", "gap {:.3g}"},
                                    {"step_seconds", "{:.1f} s"}}) {
    if (metrics.contains(key) && metrics.at(key).is_number()) {
      line += "  " + fmt::format(fmt::runtime(format), metrics.at(key).get<double>());
    }
  }
  if (result.reused_share > 0) {
    line += fmt::format("  reused {:.0f}%", 100 * result.reused_share);
  }
  const bool idle = metrics.at("updated") == false && result.fault.empty();
  say("{}{}", line, idle ? "  (no update: no row has an advantage)" : "");
}

RlDatasets<Item> open_data(const Config& config, Tasks& tasks) {
  RlDatasetOptions options{
      .loader = {.batch_size = config.prompts_per_step,
                 .seed = config.seed,
                 .shuffle = config.shuffle},
      .group_size = config.group_size,
      .max_rows = config.max_rows > 0 ? config.max_rows : kAllRows,
      .max_test_rows = config.max_test_rows > 0 ? config.max_test_rows : kAllRows,
      .test_fraction = config.test_fraction};
  if (!config.test_data.empty()) {
    options.test_rows = open_rows(config, config.test_data);
  }
  require(config.eval_every == 0 || options.test_rows || config.test_fraction > 0,
          "eval_every needs test_data or test_fraction");
  return make_rl_datasets<Item>(open_rows(config, config.data), tasks.converter(), options);
}

class Trainer {
 public:
  Trainer(const Config& config, const MemoryPlan& limits, const std::filesystem::path& out,
          bool resume)
      : config_(config),
        learner_(config, limits),
        tasks_(config),
        data_(open_data(config, tasks_)),
        engine_(tasks_.workspace().load_engine(limits)),
        rollouts_(config, tasks_, *engine_, data_.train),
        folder_(out, config, resume) {
    // The sampler's own checks, before anything is written.
    engine_->cancel(engine_->submit({{0}, config.group_size, config.sampling}));
    if (const auto file = folder_.checkpoints().latest()) {
      const Json state = load_checkpoint(*file);
      learner_.restore(field<Json>(state, "learner", file->string()), file->string());
      data_.train.restore(field<Json>(state, "loader", file->string()), file->string());
      require(step() <= config.steps, "the run is at step ", step(),
              ", past steps = ", config.steps, ", which is the total");
      saved_step_ = step();
      say("resuming after step {}", step());
    } else if (!config.adapter.empty()) {
      engine_->load_adapter(config.adapter);
      say("starting from {}, whose own rank, alpha and targets apply", config.adapter);
    } else {
      config_.lora.seed = config.seed;
      engine_->make_adapter(config_.lora);
    }
    config_.lora = engine_->adapter()->config();
    folder_.begin(config_, saved_step_);
    note_state();
  }

  void run() {
    say("{} on {}: {} rows, {} trainable parameters", config_.model, engine_->description(),
        data_.train_size ? fmt::format("{}", *data_.train_size) : "streamed",
        engine_->adapter()->parameters().size());
    if (config_.memory_mb > 0) {
      say("within {} MB, in micro-batches of {} tokens", config_.memory_mb,
          config_.micro_batch_tokens);
    }
    if (!config_.engine.kind.empty()) {
      say("rollouts come from {} at {}, with correction {}", config_.engine.kind,
          config_.engine.url, config_.correction);
    }
    warn_of_skipped(data_.test_skipped, "test data");
    warn_of_skipped(*data_.train_skipped, "data");
    say("watch the run in {}", folder_.report_file().string());
    std::signal(SIGINT, interrupt);
    std::signal(SIGTERM, interrupt);
    try {
      take_steps();
    } catch (const Interruption&) {
      fail<Error>("interrupted; step ", finished_, " is saved, and --resume goes on from it");
    } catch (const InputError&) {  // such as a bad row far into a stream
      keep_progress();
      throw;
    } catch (const EngineFailure&) {
      keep_progress();
      throw;
    }
    finish();
    if (!data_.train_size) {
      warn_of_skipped(*data_.train_skipped, "data");
    }
    say("trained for {:.0f} s; the adapter is in {}", train_seconds_, folder_.adapter().string());
    print_result({{"steps", step()},
                  {"adapter", folder_.adapter().string()},
                  {"train_seconds", train_seconds_},
                  {"before", folder_.test_at(0)},
                  {"after", folder_.test_at(step())}});
  }

 private:
  Index step() const { return learner_.steps_done(); }

  Json load_checkpoint(const std::filesystem::path& file) {
    try {
      return engine_->load_checkpoint(file);
    } catch (const InputError& error) {
      fail(error.what(), "; if the file is damaged, remove it to resume from an earlier one");
    }
  }

  void take_steps() {
    const auto due = [&](Index every) { return every > 0 && step() % every == 0; };
    while (true) {
      if (step() > 0 && (due(config_.checkpoint_every) || step() == config_.steps)) {
        const Stopwatch watch;
        save();
        train_seconds_ += watch.seconds();
      }
      if (step() == 0 || step() == config_.steps || due(config_.eval_every)) {
        test();
      }
      folder_.write_report(true);
      if (step() == config_.steps) {
        return;
      }
      stop_if_interrupted();
      take_step();
    }
  }

  void take_step() {
    constexpr Index kMostFailedSteps = 3;
    // The signal may also reach a reward's process, so a rollout that met it is not trained on.
    const StepResult result = learner_.step(*engine_, rollouts_, data_.train,
                                            [this](Index, Index) { stop_if_interrupted(); });
    note_state();
    train_seconds_ += result.metrics.at("step_seconds").get<double>();
    folder_.add_step(result.metrics);
    show_step(result, config_.steps);
    if (!result.fault.empty()) {
      warn(result.fault);
    }
    watch_gap(result.metrics);
    if (result.episodes.empty()) {
      return;
    }
    folder_.add_transcript(transcript_of(step(), "training", result.episodes.front()));
    if (!config_.teacher.empty()) {
      return;  // distillation learns nothing from rewards
    }
    for (const std::string& warning : watch_.observe(result.stats)) {
      warn(warning);
    }
    const std::optional<std::string> cause = report_failures(result.episodes);
    failed_steps_ = cause ? failed_steps_ + 1 : 0;
    if (cause) {
      require(
          failed_steps_ < kMostFailedSteps && (step() < config_.steps || failed_steps_ < step()),
          "no episode got a reward in the last ", failed_steps_, " steps: ", *cause);
      say("warning: no episode got a reward: {}", *cause);
    }
  }

  // Rounding, or 8-bit weights, stay far below this.
  void watch_gap(const Record& metrics) {
    constexpr double kSuspect = 0.25;
    const Record gap = metrics.value("logprob_gap_mean", Record());
    if (gap.is_number() && gap > kSuspect && metrics.at("policy_lag") == 0 &&
        !std::exchange(warned_of_gap_, true)) {
      warn(
          fmt::format("the engine's log-probs are {:.2f} from ours on average; check that it "
                      "serves the same base model",
                      gap.get<double>()));
    }
  }

  void test() {
    if (data_.test.empty() || !folder_.test_at(step()).is_null()) {
      return;
    }
    const Stopwatch watch;
    const std::string when = step() == 0               ? "before training"
                             : step() == config_.steps ? "after training"
                                                       : fmt::format("after step {}", step());
    Record record{{"step", step()}};
    test_examples(when, record);
    test_tasks(when, record);
    record["eval_seconds"] = watch.seconds();
    folder_.add_test(record);
  }

  void test_examples(const std::string& when, Record& record) {
    std::vector<Experience> rows;
    for (const Item& item : data_.test) {
      rows.insert(rows.end(), item.example.begin(), item.example.end());
    }
    if (rows.empty()) {
      return;
    }
    const HeldOutFit fit = held_out_fit(rows, engine_->logprobs(rows, Engine::Under::adapter, 1));
    record["test_nll"] = fit.nll;
    say("{}: {:.3f} nats a token on held-out replies", when, fit.nll);
    if (fit.chosen_share) {
      record["test_chosen_share"] = *fit.chosen_share;
      say("{}: the chosen reply is the likelier in {:.1f}% of held-out pairs", when,
          100 * *fit.chosen_share);
    }
  }

  void test_tasks(const std::string& when, Record& record) {
    constexpr Index kShown = 4;
    std::vector<Item> items;
    std::ranges::copy_if(data_.test, std::back_inserter(items),
                         [](const Item& item) { return item.task.has_value(); });
    if (items.empty()) {
      return;
    }
    ProgressBar bar;
    const Evaluation result =
        tasks_.evaluate(*engine_, items, {config_.eval_samples, config_.eval_temperature},
                        [&](Index done, Index total) {
                          stop_if_interrupted();
                          bar.show("testing", done, total);
                        });
    if (const std::optional<std::string> cause = report_failures(result.episodes)) {
      fail("no test episode got a reward: ", *cause);
    }
    const Record figures = record_of(result);
    for (const auto& item : figures.items()) {
      record[(item.key().starts_with("accuracy") || item.key().starts_with("pass") ? "" : "test_") +
             item.key()] = item.value();
    }
    const Estimate accuracy = result.accuracy.value_or(Estimate());
    say("\n{}: accuracy {:.1f}% (95% interval {:.1f} to {:.1f}) on {} test problems", when,
        100 * accuracy.mean, 100 * accuracy.low, 100 * accuracy.high,
        figures.at("count").get<Index>());
    for (Index i = 0; i < std::min(kShown, std::ssize(items)); ++i) {
      const Episode& episode = result.episodes[i * config_.eval_samples];
      show_episode(items[i], episode);
      folder_.add_transcript(transcript_of(step(), "test, " + when, episode));
    }
    say("");
  }

  // A step that is given up has moved the loader, so the state is taken between steps.
  void note_state() {
    state_ = {{"learner", learner_.state()}, {"loader", rollouts_.loader_state()}};
    finished_ = step();
    finished_version_ = engine_->adapter()->version();
  }

  void save() {
    if (saved_step_ != finished_) {
      engine_->save_checkpoint(folder_.checkpoints().file(finished_), state_);
      saved_step_ = finished_;
    }
    if (std::exchange(exported_step_, finished_) != finished_) {
      engine_->save_adapter(folder_.adapter());
      folder_.checkpoints().prune(config_.keep_checkpoints);
    }
  }

  void finish() {
    save();
    folder_.write_report(false);
  }

  void keep_progress() {
    if (finished_ > 0 && engine_->adapter()->version() == finished_version_) {
      finish();
    }
  }

  // It saves first, because a cancelled rollout still waits for the calls that are under way.
  void stop_if_interrupted() {
    if (interrupted != 0) {
      finish();
      say("saved step {}; stopping", finished_);
      throw Interruption();
    }
  }

  void warn(const std::string& warning) {
    say("warning: {}", warning);
    folder_.add_warning(warning);
  }

  void warn_of_skipped(const SkippedRows& skipped, const char* what) {
    if (skipped.count > 0) {
      warn(fmt::format("{}: {}", what, skipped.summary()));
    }
  }

  Config config_;
  Learner learner_;
  Tasks tasks_;
  RlDatasets<Item> data_;
  std::unique_ptr<Engine> engine_;
  Rollouts rollouts_;
  RunFolder folder_;
  SignalWatch watch_;
  Json state_;
  Index finished_ = 0;
  Index finished_version_ = 0;
  std::optional<Index> saved_step_;
  Index exported_step_ = -1;
  Index failed_steps_ = 0;
  bool warned_of_gap_ = false;
  double train_seconds_ = 0;
};

}  // namespace

void train(const Config& config, const std::filesystem::path& out, bool resume) {
  Config resolved = config;
  if (!config.engine.kind.empty()) {
    require(config.mode == "rl", "an external engine needs mode rl");
    require(!config.engine_folder.empty(),
            "set engine.folder to a place for adapters that the server can read");
    resolved.correction = config.correction.empty() ? "token" : config.correction;
  }
  const MemoryPlan limits =
      plan_limits(config, resume && std::filesystem::exists(run_config_file(out)));
  resolved.micro_batch_tokens = limits.update.micro_batch_tokens;
  Trainer(resolved, limits, out, resume).run();
}

}  // namespace cohort::cli
