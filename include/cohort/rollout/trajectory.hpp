// The tokens of one episode, the rewards that they earn, and the experiences made of them.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cohort/rollout/episode.hpp"
#include "cohort/rollout/episode_options.hpp"
#include "cohort/rollout/reward.hpp"

namespace cohort::detail {

class Trajectory {
 public:
  explicit Trajectory(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

  const std::vector<Token>& tokens() const { return tokens_; }

  /// From the start of the first reply on.
  std::vector<Token> after_prompt() const {
    return {tokens_.begin() + turns_.front().begin, tokens_.end()};
  }

  /// Appends tokens that the policy did not choose.
  void observe(const std::vector<Token>& tokens) {
    tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
    logprobs_.resize(tokens_.size());
    credit_.resize(tokens_.size());
  }

  /// `owners` are those of the `TurnText` that rewards will see.
  void act(const Completion& reply, std::vector<Index> owners, double temperature) {
    const Index begin = std::ssize(tokens_);
    observe(reply.tokens);
    std::ranges::copy(reply.logprobs, logprobs_.begin() + begin);
    turns_.push_back(
        {begin, std::ssize(tokens_), reply.policy_version, temperature, std::move(owners)});
  }

  /// Gives a reward to the latest reply: to its last token, or to the tokens of its bytes. Throws
  /// an Error if the reward is missing or unusable.
  void credit(const RewardResult& result) {
    const auto usable = [](double value) {
      return std::abs(value) <= std::numeric_limits<float>::max();
    };
    if (!result.value) {
      fail<Error>(result.failure.empty() ? "the reward gave no value" : result.failure);
    }
    require(usable(*result.value), "the reward is ", *result.value, ", which is no finite float");
    require(std::ranges::all_of(result.byte_rewards, usable), "a byte's reward is no finite float");
    // Whatever the bytes leave of the value goes to the last token, so the tokens add up to it.
    credit_[turns_.back().end - 1] += *result.value - credit_bytes(result.byte_rewards);
    turns_.back().reward += *result.value;
    for (const auto& [name, value] : result.parts) {
      parts_[name] += value;
    }
    ++credits_;
  }

  /// Fills in the episode's reward, experiences and transcript, from its id, stop and outcome.
  void finish(Episode& episode, bool step_wise) const {
    for (const Turn& turn : turns_) {
      episode.sampled_tokens += turn.end - turn.begin;
      if (episode.outcome) {
        episode.reward = episode.reward.value_or(0) + turn.reward;
      }
    }
    if (episode.reward) {
      episode.parts = parts_;
    }
    const Index turns = std::ssize(turns_);
    const Index span = step_wise ? 1 : turns;
    for (Index first = 0; first < turns; first += span) {
      episode.experiences.push_back(experience(episode, first, first + span, step_wise));
    }
    Index at = 0;
    const auto show = [&](Index end, bool trained) {
      if (end > at) {
        episode.transcript.push_back(
            {tokenizer_->decode(slice(at, end), {.continues = at > 0}), trained});
      }
      at = end;
    };
    for (const Turn& turn : turns_) {
      show(turn.begin, false);
      show(turn.end, true);
    }
    show(std::ssize(tokens_), false);
  }

 private:
  struct Turn {
    Index begin;
    Index end;
    Index policy_version;
    double temperature;
    std::vector<Index> owners;
    double reward = 0;
  };

  View<const Token> slice(Index begin, Index end) const {
    return view(tokens_).slice(begin, end - begin);
  }

  // Returns their sum. The newline between two replies belongs to the last token of the first,
  // and what the prompt began of a turn to the turn's first token.
  double credit_bytes(const std::vector<double>& rewards) {
    if (rewards.empty()) {
      return 0;
    }
    std::vector<Index> owners;
    std::size_t latest = 0;
    for (const Turn& turn : turns_) {
      latest = owners.size();
      for (const Index position : turn.owners) {
        owners.push_back(turn.begin + std::max<Index>(position, 0));
      }
      owners.push_back(turn.end - 1);
    }
    owners.pop_back();
    require(rewards.size() == owners.size() - latest || rewards.size() == owners.size(),
            "the reward has ", rewards.size(), " byte_rewards for a reply of ",
            owners.size() - latest, " bytes");
    double sum = 0;
    for (std::size_t i = 0; i < rewards.size(); ++i) {
      credit_[owners[owners.size() - rewards.size() + i]] += rewards[i];
      sum += rewards[i];
    }
    by_byte_ = true;
    return sum;
  }

  // The row whose response runs from the start of turn `first` to the end of turn `last` − 1.
  Experience experience(const Episode& episode, Index first, Index last, bool step_wise) const {
    const Index begin = turns_[first].begin;
    const Index end = turns_[last - 1].end;
    Experience row{.id = episode.id,
                   .tokens = {tokens_.begin(), tokens_.begin() + end},
                   .prompt_length = begin,
                   .reward = episode.reward,
                   .logprobs = {logprobs_.begin() + begin, logprobs_.begin() + end},
                   .policy_version = turns_[first].policy_version,
                   .truncated = episode.truncated(),
                   .temperature = turns_[first].temperature};
    row.id.step = first;
    row.info["stop_reason"] = std::string(name_of(episode.stop));
    for (Index turn = first; last - first > 1 && turn < last; ++turn) {
      row.action_mask.resize(turns_[turn].begin - begin, 0);
      row.action_mask.resize(turns_[turn].end - begin, 1);
    }
    if (!episode.reward) {
      return row;
    }
    row.metrics.insert(parts_.begin(), parts_.end());
    const bool by_turn = credits_ > 1;
    if (step_wise && by_turn) {
      row.metrics["step_reward"] = turns_[first].reward;
    }
    if (by_byte_ || (by_turn && !step_wise)) {
      row.token_rewards.assign(credit_.begin() + begin, credit_.begin() + end);
      // They replace `reward`, so a step's last token also takes what the other steps earned.
      double elsewhere = 0;
      for (Index t = 0; t < std::ssize(credit_); ++t) {
        elsewhere += t < begin || t >= end ? credit_[t] : 0;
      }
      row.token_rewards.back() = static_cast<float>(credit_[end - 1] + elsewhere);
    }
    return row;
  }

  const Tokenizer* tokenizer_;
  std::vector<Token> tokens_;
  std::vector<double> logprobs_;  // for each token; 0 where the policy did not act
  std::vector<double> credit_;    // likewise
  std::vector<Turn> turns_;
  std::map<std::string, double> parts_;
  Index credits_ = 0;
  bool by_byte_ = false;
};

}  // namespace cohort::detail
