// The interface of an environment: what opens an episode, answers the model, and grades it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/tool.hpp"
#include "cohort/text/chat/message.hpp"

namespace cohort {

/// Exactly one of `messages` and `tokens` is set.
struct Opening {
  std::vector<Message> messages{};  ///< These and the tools go through the chat renderer.
  std::vector<Token> tokens{};      ///< A prompt that is taken as it is.
  std::vector<Tool> tools{};
  bool parallel_calls = true;  ///< When false, the calls of one reply run one after another.
  std::optional<RenderOptions> render{};  ///< In the place of `EpisodeOptions::render`.
};

/// An episode so far.
struct History {
  /// The opening, each reply with its thinking and tool calls, and what tools and users answered.
  std::vector<Message> messages{};

  /// The whole text of each of the policy's turns, with what the prompt began of it: a `prefix`, or
  /// an open <think>. It is as `ReplyReader::text` gives it, so thinking is in <think> tags.
  std::vector<std::string> replies{};
};

/// The episode goes on if the reply called a tool or there are `messages`, unless it is `done`.
struct Feedback {
  std::vector<Message> messages{};
  std::optional<RewardResult> reward{};  ///< For the latest reply. It adds to the episode's reward.
  bool done = false;
};

/// An episode's place in a batch. Its `input.tokens` are filled in for it.
struct BatchedGrade {
  AnyReward reward{};
  RewardInput input{};
};

/// One object serves one episode. Its functions run on worker threads, one at a time. If one
/// throws or takes too long, the episode has no reward, and the others go on.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Opening open() = 0;

  /// Follows each reply that was not cut short, once the tools that it called have answered.
  virtual Feedback respond(const History&) { return {}; }

  /// The outcome. Any `byte_rewards` cover the last reply, or all replies joined by newlines.
  virtual RewardResult grade(const History& history) = 0;

  /// If this gives something, `grade` is not called. The episode waits for the others, and is
  /// scored in a batch with those that gave a copy of the same reward.
  virtual std::optional<BatchedGrade> join_batch(const History&) { return std::nullopt; }
};

/// Makes the environment of each run of one problem. It may be called from several threads at once.
using EnvironmentGroup = std::function<std::unique_ptr<Environment>(Index run)>;

}  // namespace cohort
