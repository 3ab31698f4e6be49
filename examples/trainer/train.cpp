// The `train` command: steps, tests and checkpoints in their order.
#include "cohort/sys/secrets.hpp"
#include "cohort/train/score.hpp"
#include "commands.hpp"
#include "inputs.hpp"
#include "limits.hpp"
#include "progress.hpp"
#include "run_folder.hpp"
#include "signals.hpp"

namespace cohort::cli {
namespace {

struct Interruption {};

Transcript transcript_of(Index step, std::string title, const Episode& episode) {
  return {step, std::move(title), episode.reward, episode.transcript};
}

RlDatasets<Item> open_data(const Config& config, Tasks& tasks, RunInputs& inputs) {
  RlDatasetOptions options{
      .loader = {.batch_size = config.prompts_per_step,
                 .seed = config.seed,
                 .shuffle = config.shuffle},
      .group_size = config.group_size,
      .max_rows = config.max_rows > 0 ? config.max_rows : kAllRows,
      .max_test_rows = config.max_test_rows > 0 ? config.max_test_rows : kAllRows,
      .test_fraction = config.test_fraction,
      .prefix = prefix_of(config),
      .split = config.split == "prompt" ? SplitBy::prompt : SplitBy::position};
  const auto open = [&](const Files& files, std::string& checksum) {
    RowsFingerprint read;
    Dataset<Row> rows = open_rows(config, files, &read);
    checksum = rows_checksum(config, files, read);
    return rows;
  };
  if (!config.test_data.names.empty()) {
    options.test_rows = open(config.test_data, inputs.test_data);
  }
  require(config.eval_every == 0 || options.test_rows || config.test_fraction > 0,
          "eval_every needs test_data or test_fraction");
  return make_rl_datasets<Item>(open(config.data, inputs.data), tasks.converter(), options);
}

class Trainer {
 public:
  /// `working` is `config`, but its adapter is the run's own copy once the run has begun.
  Trainer(Config config, const Config& working, const MemoryPlan& limits,
          const std::filesystem::path& out, bool resume)
      : config_(std::move(config)),
        learner_(working, limits),
        tasks_(working),
        data_(open_data(working, tasks_, inputs_)),
        engine_(load_models(working, limits)),
        rollouts_(working, tasks_, *engine_, data_.train),
        folder_(out, config_, resume) {
    // The sampler's own checks, before anything is written.
    engine_->cancel(engine_->submit({{0}, config_.group_size, config_.sampling}));
    if (const auto file = folder_.checkpoints().latest()) {
      resume_from(*file);
    } else {
      start();
    }
    config_.lora = engine_->adapter()->config();
    folder_.begin(config_, saved_step_);
    note_state();
  }

  void run() {
    catch_signals();
    say("{} on {}: {} rows, {} trainable parameters", config_.model, engine_->description(),
        data_.train_size ? fmt::format("{}", *data_.train_size) : "streamed",
        engine_->adapter()->parameters().size());
    tasks_.preview().show();
    if (config_.memory_mb > 0) {
      say("within {} MB, in micro-batches of {} tokens", config_.memory_mb,
          config_.micro_batch_tokens);
    }
    if (!config_.engine.kind.empty()) {
      say("rollouts come from {} at {}, with correction {}", config_.engine.kind,
          without_secrets(config_.engine.url), config_.correction);
    }
    warn_of_skipped(data_.test_skipped, "test data");
    warn_of_skipped(*data_.train_skipped, "data");
    say("watch the run in {}", folder_.report_file().string());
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
    finish_programs(tasks_.programs());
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

  // It also pins the hub's models, so that the run does not follow a branch that moves.
  std::unique_ptr<Engine> load_models(const Config& working, const MemoryPlan& limits) {
    Workspace& workspace = tasks_.workspace();
    std::unique_ptr<Engine> engine = workspace.load_engine(limits);
    learner_.load_models(workspace, *engine);
    config_.revision = workspace.revision();
    config_.teacher_revision = learner_.teacher().revision;
    inputs_.teacher = learner_.teacher().checksum;
    inputs_.reference = adapter_checksum(reference_adapter(working));
    return engine;
  }

  void start() {
    if (config_.adapter.empty()) {
      config_.lora.seed = config_.seed;
      engine_->make_adapter(config_.lora);
    } else {
      tasks_.workspace().load_adapter(*engine_, config_.adapter);
      say("starting from {}, whose own rank, alpha and targets apply", config_.adapter);
    }
    folder_.keep_start(config_.adapter);
  }

  void resume_from(const std::filesystem::path& file) {
    const Json state = load_checkpoint(file);
    const std::string what = file.string();
    learner_.restore(field<Json>(state, "learner", what), what);
    require(step() <= config_.steps, "the run is at step ", step(),
            ", past steps = ", config_.steps, ", which is the total");
    const InputChanges changes = compare_inputs(field<Json>(state, "inputs", what, {}), inputs_,
                                                config_, folder_.changed_keys());
    if (!changes.data) {
      data_.train.restore(field<Json>(state, "loader", what), what);
    }
    if (changes.tests) {
      folder_.note_other_tests();
    }
    saved_step_ = step();
    say("resuming after step {}", step());
  }

  Json load_checkpoint(const std::filesystem::path& file) {
    try {
      return engine_->load_checkpoint(file, {.allow_other_base = config_.allow_other_base});
    } catch (const OtherBaseError&) {
      throw;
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

  // A rollout without any reward is no step. If the run ends on them, it resumes with their rows.
  StepResult rewarded_step() {
    constexpr Index kMostRollouts = 3;
    for (Index rollouts = 1;; ++rollouts) {
      // The signal may also reach a reward's process, so a rollout that met it is not trained on.
      StepResult result = learner_.step(*engine_, rollouts_, data_.train,
                                        [this](Index, Index) { stop_if_interrupted(); });
      tasks_.preview().show();  // of a stream, whose rows are read only now
      if (!result.unrewarded) {
        return result;
      }
      require(rollouts < kMostRollouts, "no episode got a reward in the last ", rollouts,
              " rollouts: ", *result.unrewarded);
      say("warning: no episode got a reward, so step {} takes the next rows: {}", step() + 1,
          *result.unrewarded);
    }
  }

  void take_step() {
    const StepResult result = rewarded_step();
    note_state();
    train_seconds_ += result.metrics.at("step_seconds").get<double>();
    folder_.add_step(result.metrics);
    show_step(result, config_.steps);
    if (!result.fault.empty()) {
      warn(result.fault);
    }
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
    show_test(when, figures);
    for (Index i = 0; i < std::min(kShown, std::ssize(items)); ++i) {
      const Episode& episode = result.episodes[i * config_.eval_samples];
      show_episode(items[i], episode);
      folder_.add_transcript(transcript_of(step(), "test, " + when, episode));
    }
    say("");
  }

  // A step that is given up has moved the loader, so the state is taken between steps.
  void note_state() {
    state_ = {{"learner", learner_.state()},
              {"loader", rollouts_.loader_state()},
              {"inputs", inputs_.state()}};
    finished_ = step();
    finished_version_ = engine_->adapter()->version();
  }

  void save() {
    if (saved_step_ != finished_) {
      engine_->save_checkpoint(folder_.checkpoints().file(finished_), state_);
      saved_step_ = finished_;
    }
    if (std::exchange(exported_step_, finished_) != finished_) {
      tasks_.save_text(folder_.adapter());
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
  RunInputs inputs_;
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
  Config working = resolved;
  if (resume && has_checkpoint(out)) {
    working.adapter = std::filesystem::exists(start_folder(out)) ? start_folder(out).string() : "";
  }
  const MemoryPlan limits =
      plan_limits(working, resume && std::filesystem::exists(run_config_file(out)));
  resolved.micro_batch_tokens = limits.update.micro_batch_tokens;
  Trainer(resolved, working, limits, out, resume).run();
}

}  // namespace cohort::cli
