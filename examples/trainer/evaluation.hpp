// Greedy evaluation with progress, for `eval` and for `train`.
#pragma once

#include <algorithm>
#include <vector>

#include "display.hpp"
#include "workspace.hpp"

namespace cohort::cli {

/// A Sampler that shows how many completions have ended.
class Watched {
 public:
  using scalar = float;

  Watched(Engine& engine, std::string label, Index total)
      : engine_(engine), label_(std::move(label)), total_(total) {}

  Index submit(Request<> request) { return engine_.submit(std::move(request)); }
  bool idle() const { return engine_.idle(); }
  void cancel(Index ticket) { engine_.cancel(ticket); }

  std::vector<Completion> step() {
    std::vector<Completion> ended = engine_.step();
    done_ += std::ssize(ended);
    bar_.show(label_, done_, total_);
    return ended;
  }

 private:
  Engine& engine_;
  std::string label_;
  Index total_;
  Index done_ = 0;
  ProgressBar bar_;
};

inline AttemptOptions<> attempt_options(const Config& config, const Engine& engine) {
  AttemptOptions<> options{.sampling = config.sampling,
                           .adapter = engine.adapter(),
                           .truncated_reward = config.truncated_reward};
  options.sampling.seed = config.seed;
  return options;
}

/// Says how many rewards failed, and why the first did. If all that were asked did, it is an error.
inline void report_failures(const Config& config, const std::vector<Attempt>& attempts) {
  const auto failed = [](const Attempt& one) { return !one.experience.reward; };
  const auto graded = [&](const Attempt& one) {
    return !(one.experience.truncated && config.truncated_reward);
  };
  const auto count = std::ranges::count_if(attempts, failed);
  if (count > 0) {
    const std::string& cause = std::ranges::find_if(attempts, failed)->failure;
    detail::require(count < std::ssize(attempts), "the reward failed for every reply: ", cause);
    say("warning: the reward failed for {} of {} replies, which are left out; the first: {}", count,
        std::ranges::count_if(attempts, graded), cause);
  }
}

inline std::vector<Attempt> attempt_greedily(const Config& config, Engine& engine,
                                             const Tokenizer& tokenizer, AnyReward& reward,
                                             const std::vector<Problem>& problems) {
  AttemptOptions<> options = attempt_options(config, engine);
  options.sampling.temperature = 0;
  Watched sampler(engine, "evaluating", std::ssize(problems));
  std::vector<Attempt> attempts = attempt(sampler, tokenizer, reward, problems, options);
  report_failures(config, attempts);
  return attempts;
}

inline Record accuracy_record(const std::vector<Attempt>& attempts) {
  const AttemptStats stats = summarize(attempts);
  return {{"accuracy", stats.reward_mean.value_or(0)},
          {"count", stats.count - stats.missing_rewards},
          {"missing_rewards", stats.missing_rewards},
          {"truncated_fraction", stats.truncated_fraction}};
}

}  // namespace cohort::cli
