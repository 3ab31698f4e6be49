// Samples replies to problems, and scores them.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/rollout/experiences.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/text/tokenizer.hpp"

namespace cohort {

struct Problem {
  std::vector<Token> prompt{};
  Json row{};  ///< what the reward sees, such as the answer
};

template <class T = float>
struct AttemptOptions {
  Index samples = 1;  ///< for each problem
  SamplingOptions sampling{};
  const Adapter<T>* adapter = nullptr;
  Index batch = 0;  ///< goes into the experiences' ids; each batch draws other random numbers

  /// If set, a reply that reached a length limit gets this reward, and is not graded.
  std::optional<double> truncated_reward{};
};

struct Attempt {
  Experience experience{};  ///< its task is the problem's index, and its run the sample's
  std::string response{};   ///< without special tokens
  std::string failure{};    ///< why it has no reward, if it has none
};

/// The attempts at each problem in turn.
template <Sampler S, Reward R>
std::vector<Attempt> attempt(S& sampler, const Tokenizer& tokenizer, R& reward,
                             const std::vector<Problem>& problems,
                             const AttemptOptions<typename S::scalar>& options) {
  std::vector<Request<typename S::scalar>> requests;
  requests.reserve(problems.size());
  for (const Problem& problem : problems) {
    requests.push_back({problem.prompt, options.samples, options.sampling, options.adapter,
                        RandomStream(options.batch).bits(requests.size())});
  }
  std::vector<Attempt> attempts;
  for (const Completion& completion : sample(sampler, requests)) {
    const Problem& problem = problems[completion.ticket];
    const ExperienceId id{options.batch, completion.ticket, completion.sample};
    Attempt made{make_experience(id, problem.prompt, completion),
                 tokenizer.decode(view(completion.tokens), {.skip_special = true})};
    if (made.experience.truncated && options.truncated_reward) {
      made.experience.reward = options.truncated_reward;
    } else {
      RewardResult result = reward(problem.row, made.response);
      made.experience.reward = result.value;
      made.failure = std::move(result.failure);
    }
    attempts.push_back(std::move(made));
  }
  return attempts;
}

/// Means over attempts. Those without a reward stay out of the reward's mean, and are counted.
struct AttemptStats {
  Index count = 0;
  Index missing_rewards = 0;
  std::optional<double> reward_mean{};
  double response_length_mean = 0;
  double truncated_fraction = 0;
};

inline AttemptStats summarize(const std::vector<Attempt>& attempts) {
  AttemptStats stats{.count = std::ssize(attempts)};
  double rewards = 0;
  Index tokens = 0;
  Index truncated = 0;
  for (const Attempt& one : attempts) {
    stats.missing_rewards += one.experience.reward ? 0 : 1;
    rewards += one.experience.reward.value_or(0);
    tokens += one.experience.response_length();
    truncated += one.experience.truncated ? 1 : 0;
  }
  if (stats.count > stats.missing_rewards) {
    stats.reward_mean = rewards / static_cast<double>(stats.count - stats.missing_rewards);
  }
  if (stats.count > 0) {
    stats.response_length_mean = static_cast<double>(tokens) / static_cast<double>(stats.count);
    stats.truncated_fraction = static_cast<double>(truncated) / static_cast<double>(stats.count);
  }
  return stats;
}

}  // namespace cohort
