// One run of training: steps, tests and checkpoints in their order.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/train/held_out.hpp"
#include "cohort/train/signal_watch.hpp"
#include "cohort/trainer/run/learner.hpp"
#include "cohort/trainer/run/limits.hpp"
#include "cohort/trainer/run/records.hpp"

namespace cohort::detail {

class Run {
 public:
  /// Everything is read and checked before anything is written. `scratch` keeps a temporary `out`.
  Run(RunConfig config, std::shared_ptr<const std::filesystem::path> scratch)
      : scratch_(std::move(scratch)),
        stored_(with_defaults(Settings(with_run_defaults(std::move(config))))),
        settings_(with_own_start(stored_)),
        stages_(settings_),
        tasks_(settings_),
        data_(open_data()),
        limits_(plan_limits(settings_, tasks_.workspace(),
                            data_.train_size ? tasks_.longest_row() : 0)),
        engine_(tasks_.workspace().load_engine(limits_)),
        learner_(settings_, stages_, limits_, tasks_, *engine_, data_.train),
        folder_(pin_settings()),
        records_(open_records()) {
    note_state();
  }

  bool begun() const { return stage_ != Stage::ready; }
  const RunFiles& files() const { return folder_; }

  const Step* next() {
    if (stage_ == Stage::ended) {
      return nullptr;
    }
    if (stage_ == Stage::ready) {
      introduce();
    }
    stage_ = Stage::ended;  // unless a step comes of it
    try {
      save_and_test();
      if (step() == settings_.steps) {
        finish();
        return nullptr;
      }
      stop_if_asked();
      take_step();
      stage_ = Stage::stepping;
      return &latest_;
    } catch (const Stop&) {
      return nullptr;
    } catch (const InputError&) {  // such as a bad row far into a stream
      keep_progress();
      throw;
    } catch (const EngineFailure&) {
      keep_progress();
      throw;
    }
  }

  /// Ends a run that the user has left between steps.
  void leave() {
    if (stage_ == Stage::stepping) {
      stage_ = Stage::ended;
      save_and_report();
    }
  }

  /// Writes the checkpoint and the adapter of the last whole step, unless they are there.
  void save() {
    if (saved_step_ != finished_) {
      require(is_whole(), "step ", finished_ + 1, " failed after it had changed the adapter");
      engine_->save_checkpoint(kPolicy, folder_.checkpoints.file(finished_), state_);
      saved_step_ = finished_;
    }
    if (exported_step_ != finished_) {
      tasks_.save_text(folder_.adapter);
      engine_->save_adapter(kPolicy, folder_.adapter);
      exported_step_ = finished_;
      folder_.checkpoints.prune(settings_.keep_checkpoints);
    }
  }

  TrainSummary summary() const {
    return {finished_,           stopped_,
            train_seconds_,      folder_.adapter,
            records_.test_at(0), records_.test_at(finished_)};
  }

 private:
  enum class Stage : std::uint8_t { ready, stepping, ended };
  struct Stop {};

  static Settings with_defaults(Settings settings) {
    if (settings.has_external_engine()) {
      require(settings.mode == "rl", "an external engine needs mode rl");
      require(!settings.engine.folder.empty(),
              "set engine.folder to a place for adapters that the server can read");
      settings.correction = settings.correction.empty() ? "token" : settings.correction;
    }
    return settings;
  }

  // A resumed run keeps the day on which it began, its mode and its micro-batches, and goes on
  // thinking if it did.
  static RunConfig with_run_defaults(RunConfig config) {
    if (const RunFiles files{config.out};
        config.resume && files.checkpoints.latest() && is_there(files.config)) {
      RunConfig earlier;
      read_yaml(earlier, files.config);
      config.date = config.date == "today" ? earlier.date : config.date;
      config.thinking =
          !config.thinking && earlier.thinking == true ? earlier.thinking : config.thinking;
      config.model_mode = config.model_mode.empty() ? earlier.model_mode : config.model_mode;
      if (config.micro_batch_tokens == 0) {
        config.micro_batch_tokens = earlier.micro_batch_tokens;
      }
    }
    return with_training_mode(std::move(config));
  }

  static Settings with_own_start(Settings settings) {
    const RunFiles files{settings.out};
    if (settings.resume && files.checkpoints.latest()) {
      settings.adapter = std::filesystem::exists(files.start) ? files.start.string() : "";
    }
    return settings;
  }

  Index step() const { return learner_.steps_done(); }
  bool is_whole() const { return engine_->adapter(kPolicy)->version() == finished_version_; }

  RlDatasets<Item> open_data() {
    RlDatasetOptions options{
        .loader = {.batch_size = settings_.prompts_per_step,
                   .seed = settings_.seed,
                   .shuffle = settings_.shuffle},
        .group_size = settings_.group_size,
        .max_rows = settings_.max_rows > 0 ? settings_.max_rows : kAllRows,
        .max_test_rows = settings_.max_test_rows > 0 ? settings_.max_test_rows : kAllRows,
        .test_fraction = settings_.test_fraction,
        .prefix = prefix_of(settings_),
        .split = settings_.split == "prompt" ? SplitBy::prompt : SplitBy::position};
    const auto open = [&](const Files& files, std::string& checksum) {
      RowsFingerprint read;
      Dataset<Row> rows = open_files(settings_, files, &read);
      checksum = rows_checksum(settings_, files, read);
      return rows;
    };
    if (!settings_.test_data.names.empty()) {
      options.test_rows = open(settings_.test_data, inputs_.test_data);
    }
    require(settings_.eval_every == 0 || options.test_rows || settings_.test_fraction > 0,
            "eval_every needs test_data or test_fraction");
    return make_rl_datasets<Item>(
        open(settings_.data, inputs_.data),
        [this](const Row& row, const GroupRequest& wanted) {
          return tasks_.convert(row, wanted.test);
        },
        options);
  }

  // The hub's models are pinned, so that the run does not follow a branch that moves.
  const Settings& pin_settings() {
    engine_->cancel(engine_->submit({{0}, settings_.group_size, settings_.sampling}));  // checks
    stored_.micro_batch_tokens = limits_.update.micro_batch_tokens;
    stored_.revision = tasks_.workspace().revision();
    stored_.teacher_revision = learner_.teacher().revision;
    inputs_.chat_template =
        settings_.names_template_file() ? file_checksum(settings_.renderer) : "";
    inputs_.teacher = learner_.teacher().checksum;
    inputs_.reference = adapter_checksum(settings_.reference_adapter());
    return stored_;
  }

  RunRecords open_records() {
    bool other_tests = folder_.changes_tests();
    if (const auto file = folder_.checkpoints.latest()) {
      other_tests |= resume_from(*file).tests;
    } else {
      start();
    }
    if (!settings_.adapter.empty()) {
      stored_.lora = engine_->adapter(kPolicy)->config();
    }
    return {folder_, stored_, saved_step_, other_tests};
  }

  void start() {
    if (settings_.adapter.empty()) {
      LoraConfig lora = settings_.lora;
      lora.seed = settings_.seed;
      engine_->make_adapter(kPolicy, lora);
    } else {
      tasks_.workspace().load_adapter(*engine_, kPolicy, settings_.adapter);
      settings_.say("starting from ", settings_.adapter,
                    ", whose own rank, alpha and targets apply");
    }
    copy_adapter_files(settings_.adapter, folder_.start, true);
  }

  InputChanges resume_from(const std::filesystem::path& file) {
    const Json state = load_checkpoint(file);
    const std::string what = file.string();
    learner_.restore(field<Json>(state, "learner", what), what);
    require(step() <= settings_.steps, "the run is at step ", step(),
            ", past steps = ", settings_.steps, ", which is the total");
    const InputChanges changes = compare_inputs(field<Json>(state, "inputs", what, {}), inputs_,
                                                settings_, folder_.changed_keys());
    if (!changes.data) {
      data_.train.restore(field<Json>(state, "loader", what), what);
    }
    saved_step_ = step();
    settings_.say("resuming after step ", step());
    return changes;
  }

  Json load_checkpoint(const std::filesystem::path& file) {
    try {
      return engine_->load_checkpoint(kPolicy, file,
                                      {.allow_other_base = settings_.allow_other_base});
    } catch (const OtherBaseError&) {
      throw;
    } catch (const InputError& error) {
      fail(error.what(), "; if the file is damaged, remove it to resume from an earlier one");
    }
  }

  void introduce() {
    settings_.say(settings_.model, " on ", engine_->description(), ": ",
                  data_.train_size ? concat(*data_.train_size) : "streamed", " rows, ",
                  engine_->adapter(kPolicy)->parameters().size(), " trainable parameters");
    tasks_.show_preview();
    if (settings_.memory_mb > 0) {
      settings_.say("within ", settings_.memory_mb, " MB, in micro-batches of ",
                    stored_.micro_batch_tokens, " tokens");
    }
    if (settings_.on_gpu()) {
      settings_.say(
          "in ", settings_.model_mode, ", with ", stored_.micro_batch_tokens,
          " tokens in a micro-batch, ", limits_.sampler.cache_tokens, " in the KV cache, and ",
          std::max(limits_.sampler.kept_bytes, limits_.update.activation_bytes) / kMegabyte,
          " MB for activations");
    }
    if (settings_.has_external_engine()) {
      settings_.say("rollouts come from ", settings_.engine.kind, " at ",
                    without_secrets(settings_.engine.url), ", with correction ",
                    settings_.correction);
    }
    warn_of_skipped(data_.test_skipped, "test data");
    warn_of_skipped(*data_.train_skipped, "data");
    settings_.say("watch the run in ", folder_.report.string());
  }

  void save_and_test() {
    const auto due = [&](Index every) {
      return (every > 0 && step() % every == 0) || step() == settings_.steps;
    };
    if (step() > 0 && due(settings_.checkpoint_every)) {
      const Stopwatch watch;
      save();
      train_seconds_ += watch.seconds();
    }
    if ((step() == 0 || due(settings_.eval_every)) && !data_.test.empty() &&
        records_.test_at(step()).is_null()) {
      test();
    }
    records_.write_report(true);
  }

  // A rollout without any reward is no step. If the run ends on them, it resumes with their rows.
  StepResult rewarded_step() {
    constexpr Index kMostRollouts = 3;
    for (Index rollouts = 1;; ++rollouts) {
      // A signal may also reach a reward's process, so a rollout that met it is not trained on.
      StepResult result = learner_.step([this](Index, Index) { stop_if_asked(); });
      tasks_.show_preview();  // of a stream, whose rows are read only now
      if (!result.unrewarded) {
        return result;
      }
      require(rollouts < kMostRollouts, "no episode got a reward in the last ", rollouts,
              " rollouts: ", *result.unrewarded);
      settings_.warn("no episode got a reward, so step ", step() + 1,
                     " takes the next rows: ", *result.unrewarded);
    }
  }

  void take_step() {
    latest_ = rewarded_step();
    note_state();
    train_seconds_ += latest_.metrics.at("step_seconds").get<double>();
    records_.add_step(latest_.metrics);
    if (latest_.faulty) {
      warn(latest_.fault);
    }
    if (!latest_.episodes.empty()) {
      records_.add_transcript(step(), "training", latest_.episodes.front());
    }
    if (!latest_.episodes.empty() && settings_.teacher.empty()) {  // which needs no rewards
      for (const std::string& warning : watch_.observe(latest_.stats)) {
        warn(warning);
      }
    }
    latest_.warnings = std::exchange(*settings_.warnings, {});
  }

  void test() {
    const Stopwatch watch;
    const std::string when = step() == 0                 ? "before training"
                             : step() == settings_.steps ? "after training"
                                                         : concat("after step ", step());
    TestResult result{.step = step(), .when = when, .metrics = {{"step", step()}}};
    std::vector<Experience> rows;
    for (const Item& item : data_.test) {
      rows.insert(rows.end(), item.example.begin(), item.example.end());
      if (item.task) {
        const std::vector<Message>& messages = item.task->messages;
        result.prompts.push_back(messages.empty() ? item.where : messages.back().content);
      }
    }
    if (!rows.empty()) {
      const HeldOutFit fit = held_out_fit(rows, engine_->logprobs(kPolicy, rows, 1));
      result.metrics["test_nll"] = fit.nll;
      if (fit.chosen_share) {
        result.metrics["test_chosen_share"] = *fit.chosen_share;
      }
    }
    if (!result.prompts.empty()) {
      play_test(result);
    }
    result.metrics["eval_seconds"] = watch.seconds();
    records_.add_test(result.metrics);
    if (settings_.on_test) {
      settings_.on_test(result);
    }
  }

  void play_test(TestResult& result) {
    Evaluation found = tasks_.evaluate({engine_.get(), engine_->adapter(kPolicy)}, data_.test,
                                       {settings_.eval_samples, settings_.eval_temperature},
                                       [&](Index done, Index total) {
                                         stop_if_asked();
                                         settings_.show_progress("testing", done, total);
                                       });
    if (const std::optional<std::string> cause = report_failures(settings_, found.episodes)) {
      fail("no test episode got a reward: ", *cause);
    }
    const OrderedJson figures = figures_of(found);
    for (const auto& item : figures.items()) {
      const bool plain = item.key().starts_with("accuracy") || item.key().starts_with("pass");
      result.metrics[concat(plain ? "" : "test_", item.key())] = item.value();
    }
    result.episodes = std::move(found.episodes);
    constexpr Index kShown = 4;
    for (Index i = 0; i < std::min(kShown, std::ssize(result.prompts)); ++i) {
      records_.add_transcript(step(), concat("test, ", result.when),
                              result.episodes[i * settings_.eval_samples]);
    }
  }

  // A step that is given up has moved the loader, so the state is taken between steps.
  void note_state() {
    state_ = {{"learner", learner_.state()},
              {"loader", learner_.loader_state()},
              {"inputs", inputs_.state()}};
    finished_ = step();
    tasks_.set_step(finished_);
    finished_version_ = engine_->adapter(kPolicy)->version();
  }

  void save_and_report() {
    save();
    records_.write_report(false);
  }

  void finish() {
    save_and_report();
    tasks_.finish_programs();
    if (!data_.train_size) {
      warn_of_skipped(*data_.train_skipped, "data");
    }
  }

  void keep_progress() {
    if (finished_ > 0 && is_whole()) {
      save_and_report();
    }
  }

  // It saves first, because a cancelled rollout still waits for the calls that are under way.
  void stop_if_asked() {
    if (settings_.stop && settings_.stop()) {
      save_and_report();
      settings_.say("saved step ", finished_, "; stopping");
      stopped_ = true;
      throw Stop();
    }
  }

  void warn(const std::string& warning) {
    settings_.warn(warning);
    records_.add_warning(warning);
  }

  void warn_of_skipped(const SkippedRows& skipped, const char* what) {
    if (skipped.count > 0) {
      warn(concat(what, ": ", skipped.summary()));
    }
  }

  std::shared_ptr<const std::filesystem::path> scratch_;
  Settings stored_;    // as config.yaml has them
  Settings settings_;  // the same, but a resumed run starts from its own copy of the adapter
  Index saved_step_ = -1;
  RunInputs inputs_;
  Stages stages_;
  Tasks tasks_;
  RlDatasets<Item> data_;
  MemoryPlan limits_;
  std::unique_ptr<Engine> engine_;
  Learner learner_;
  RunFolder folder_;
  RunRecords records_;
  SignalWatch watch_;
  StepResult latest_;
  Json state_;
  Stage stage_ = Stage::ready;
  bool stopped_ = false;
  Index finished_ = 0;
  Index finished_version_ = 0;
  Index exported_step_ = -1;
  double train_seconds_ = 0;
};

}  // namespace cohort::detail
