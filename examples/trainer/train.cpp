// The `train` command: sample, score, compare within groups, update.
#include <csignal>

#include "cohort/data/order.hpp"
#include "cohort/optim/schedule.hpp"
#include "cohort/rollout/make_reward.hpp"
#include "commands.hpp"
#include "evaluation.hpp"
#include "run_folder.hpp"

namespace cohort::cli {
namespace {

volatile std::sig_atomic_t interrupted = 0;

// The first signal lets the step end and saves it; a second one stops at once.
void interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

void check_settings(const Config& config) {
  detail::require(!config.data.empty(), "no data was given; pass --data a JSON Lines file");
  struct Count {
    const char* key;
    Index value;
    Index least;
  };
  for (const Count& count : {Count{"steps", config.steps, 0},
                             {"prompts_per_step", config.prompts_per_step, 1},
                             {"group_size", config.group_size, 1},
                             {"max_tokens", config.sampling.max_tokens, 1},
                             {"decay_steps", config.decay_steps, 0},
                             {"micro_batch_tokens", config.micro_batch_tokens, 1},
                             {"checkpoint_every", config.checkpoint_every, 0}}) {
    detail::require(count.value >= count.least, count.key, " is ", count.value,
                    "; it must be at least ", count.least);
  }
  const AdamW<> checked(config.adamw);
}

/// One line of text, with nothing in it that a terminal would obey.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, ' ');
  return text;
}

class Trainer {
 public:
  Trainer(const Config& config, const std::filesystem::path& out, bool resume)
      : config_(config),
        reward_(make_reward(config.reward)),
        estimator_(estimator_by_name(config.advantage)),
        loss_(loss_by_name(config.loss)),
        update_(update_options(config)),
        workspace_(config),
        problems_(read_problems(config.data)),
        tests_(config.test_data.empty() ? std::vector<Problem>() : read_problems(config.test_data)),
        order_(std::ssize(problems_), config.seed),
        folder_(out, config, resume),
        engine_(workspace_.load_engine()) {
    if (std::filesystem::exists(folder_.checkpoint())) {
      const Json state = engine_->load_checkpoint(folder_.checkpoint());
      const std::string what = folder_.checkpoint().string();
      step_ = detail::field<Index>(state, "step", what);
      position_ = detail::field<Index>(state, "position", what);
      detail::require(step_ <= config.steps, "the run is at step ", step_,
                      ", past steps = ", config.steps, ", which is the total");
      say("resuming after step {}", step_);
    } else if (engine_->adapter() == nullptr) {
      config_.lora.seed = config.seed;
      engine_->make_adapter(config_.lora);
    }
    config_.lora = engine_->adapter()->config();
    folder_.begin(config_, step_);
  }

  void run() {
    say("{} on {}: {} problems, {} trainable parameters", config_.model, engine_->description(),
        problems_.size(), engine_->adapter()->parameters().size());
    Record result{{"steps", config_.steps}, {"adapter", folder_.adapter().string()}};
    test("before", result);
    std::signal(SIGINT, interrupt);
    std::signal(SIGTERM, interrupt);
    const Stopwatch watch;
    while (step_ < config_.steps && interrupted == 0) {
      take_step();
      if (config_.checkpoint_every > 0 && step_ % config_.checkpoint_every == 0 &&
          step_ < config_.steps) {
        save();
      }
    }
    result["train_seconds"] = watch.seconds();
    save();
    std::signal(SIGINT, SIG_DFL);
    std::signal(SIGTERM, SIG_DFL);
    if (step_ < config_.steps) {
      detail::fail<Error>("interrupted; step ", step_, " is saved, and --resume goes on from it");
    }
    say("trained for {:.0f} s; the adapter is in {}", watch.seconds(), folder_.adapter().string());
    test("after", result);
    print_result(result);
  }

 private:
  static UpdateOptions update_options(const Config& config) {
    UpdateOptions options{.loss = {.max_length = config.sampling.max_tokens},
                          .temperature = config.sampling.temperature,
                          .micro_batch_tokens = config.micro_batch_tokens};
    if (!config.aggregation.empty()) {
      options.loss.aggregation = aggregation_by_name(config.aggregation);
    }
    return options;
  }

  std::vector<Problem> read_problems(const std::string& path) {
    std::vector<Problem> problems = workspace_.problems(path);
    detail::require(!problems.empty(), path, " has no rows");
    return problems;
  }

  void take_step() {
    const Stopwatch watch;
    std::vector<Problem> problems;
    for (Index i = 0; i < config_.prompts_per_step; ++i) {
      problems.push_back(problems_[order_.at(position_ + i)]);
    }
    AttemptOptions<> options = attempt_options(config_, *engine_);
    options.samples = config_.group_size;
    options.batch = step_ + 1;
    std::vector<Attempt> attempts =
        attempt(*engine_, workspace_.tokenizer(), reward_, problems, options);
    const double sample_seconds = watch.seconds();
    if (interrupted != 0) {
      return;  // the signal may have reached the reward's process, and cost rewards
    }
    report_failures(config_, attempts);
    const AttemptStats sampled = summarize(attempts);

    std::vector<Experience> rows;
    rows.reserve(attempts.size());
    for (Attempt& one : attempts) {
      rows.push_back(std::move(one.experience));
    }
    const AdvantageStats groups = engine_->advantages(estimator_, rows);
    AdamWOptions adamw = config_.adamw;
    adamw.learning_rate *= linear_decay(step_, config_.decay_steps);
    const UpdateStats update = engine_->update(adamw, loss_, rows, update_);
    ++step_;
    position_ += config_.prompts_per_step;

    folder_.add_metrics({{"step", step_},
                         {"reward_mean", sampled.reward_mean.value_or(0)},
                         {"loss", update.loss.loss},
                         {"logprob_gap_max", update.logprob_gap_max},
                         {"step_seconds", watch.seconds()},
                         {"sample_seconds", sample_seconds},
                         {"response_length_mean", sampled.response_length_mean},
                         {"truncated_fraction", sampled.truncated_fraction},
                         {"missing_rewards", sampled.missing_rewards},
                         {"uniform_groups", groups.uniform_groups},
                         {"entropy", update.loss.mean_entropy()},
                         {"gradient_norm", update.optimizer.gradient_norm},
                         {"learning_rate", adamw.learning_rate},
                         {"updated", update.optimizer.applied}});
    say("step {:>4}/{}  reward {:.3f}  length {:5.1f}  entropy {:.2f}  gap {}  {:.1f} s{}", step_,
        config_.steps, sampled.reward_mean.value_or(0), sampled.response_length_mean,
        update.loss.mean_entropy(), update.logprob_gap_max, watch.seconds(),
        update.optimizer.applied ? ""
        : std::isfinite(update.optimizer.gradient_norm)
            ? "  (no update: every advantage is 0)"
            : "  (no update: the gradient is not finite)");
  }

  void save() {
    engine_->save_checkpoint(folder_.checkpoint(), {{"step", step_}, {"position", position_}});
    engine_->save_adapter(folder_.adapter());
  }

  void test(const char* when, Record& result) {
    constexpr std::size_t kShown = 4;
    if (tests_.empty()) {
      return;
    }
    const auto attempts =
        attempt_greedily(config_, *engine_, workspace_.tokenizer(), reward_, tests_);
    result[when] = accuracy_record(attempts);
    say("\n{} training: accuracy {:.1f}% on {} test problems", when,
        100 * summarize(attempts).reward_mean.value_or(0), attempts.size());
    for (std::size_t i = 0; i < std::min(kShown, attempts.size()); ++i) {
      const Json prompt = tests_[i].row.value("prompt", Json());
      const Experience& row = attempts[i].experience;
      say("  > {}\n    {}{}  [reward {}]",
          prompt.is_string() ? printable(prompt.get<std::string>()) : fmt::format("row {}", i),
          printable(attempts[i].response), row.truncated ? "..." : "",
          row.reward ? fmt::format("{}", *row.reward) : "missing");
    }
    say("");
  }

  Config config_;
  AnyReward reward_;
  AnyEstimator estimator_;
  AnyLoss loss_;
  UpdateOptions update_;
  Workspace workspace_;
  std::vector<Problem> problems_;
  std::vector<Problem> tests_;
  ShuffledOrder order_;
  RunFolder folder_;
  std::unique_ptr<Engine> engine_;
  Index step_ = 0;
  Index position_ = 0;
};

}  // namespace

void train(const Config& config, const std::filesystem::path& out, bool resume) {
  check_settings(config);
  Trainer(config, out, resume).run();
}

}  // namespace cohort::cli
