// The ready-made environment: a prompt and a reward, and perhaps tools and a simulated user.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/environment.hpp"

namespace cohort {

/// The user's next message, or nothing to end the episode. It follows each reply without a call.
using SimulatedUser =
    std::function<std::optional<std::string>(const Json& row, const History& history)>;

/// What a task's reward reads. It is only ever the text of the policy's own turns.
enum class Graded : std::uint8_t { last_reply, all_replies };

/// A Task is an EnvironmentGroup. Without tools and a user, it is a single-turn problem.
struct Task {
  std::vector<Message> messages{};
  std::vector<Token> tokens{};  ///< A prompt that is taken as it is, in the place of `messages`.
  Json row{};                   ///< What the rewards and the user see, such as the answer.
  std::vector<Tool> tools{};
  SimulatedUser user{};
  AnyReward reward{};       ///< The outcome. Without one it is 0, and `turn_reward` must be set.
  AnyReward turn_reward{};  ///< Scores each reply, and adds to the outcome.
  Graded graded = Graded::last_reply;     ///< `all_replies` joins them by newlines.
  std::optional<RenderOptions> render{};  ///< In the place of `EpisodeOptions::render`.
  RewardContext context{};  ///< For a reward that wants batches. Its prompt defaults to `messages`.

  std::unique_ptr<Environment> operator()(Index run) const;
};

/// A reward from a scorer that returns a future of its result. A worker waits for the future,
/// so the options that bound workers and their time hold for it too.
template <class Scorer>
AnyReward awaited(Scorer scorer) {
  return [scorer = std::move(scorer)](const Json& row, std::string_view response) mutable {
    return scorer(row, response).get();
  };
}

namespace detail {

inline void check_turn_reward(const AnyReward& reward) {
  require(!reward.batched(),
          "turn_reward cannot be a reward that scores in batches, as a Python function does; make "
          "it the reward, or use an exec: command");
}

class TaskEnvironment : public Environment {
 public:
  explicit TaskEnvironment(Task task) : task_(std::move(task)) {
    require(task_.reward || task_.turn_reward, "the task has neither a reward nor a turn_reward");
    check_turn_reward(task_.turn_reward);
  }

  Opening open() override {
    return {task_.messages, task_.tokens, task_.tools, true, task_.render};
  }

  Feedback respond(const History& history) override {
    Feedback feedback;
    if (task_.turn_reward) {
      feedback.reward = task_.turn_reward(task_.row, history.replies.back());
    }
    if (task_.user && history.messages.back().role == "assistant") {
      if (std::optional<std::string> text = task_.user(task_.row, history)) {
        feedback.messages.push_back({"user", std::move(*text)});
      }
    }
    return feedback;
  }

  RewardResult grade(const History& history) override {
    return task_.reward ? task_.reward(task_.row, graded_text(history)) : RewardResult{.value = 0};
  }

  std::optional<BatchedGrade> join_batch(const History& history) override {
    if (!task_.reward.batched()) {
      return std::nullopt;
    }
    RewardInput input{task_.row, graded_text(history), task_.context, after_prompt(history)};
    if (input.context.prompt.is_null() && !task_.messages.empty()) {
      input.context.prompt = messages_to_json(task_.messages);
    }
    return BatchedGrade{task_.reward, std::move(input)};
  }

 private:
  std::string graded_text(const History& history) const {
    std::string text;
    for (std::size_t i = 0; task_.graded == Graded::all_replies && i + 1 < history.replies.size();
         ++i) {
      text += history.replies[i] + "\n";
    }
    return text + history.replies.back();
  }

  // A reply without calls is the text that any other reward would see.
  Json after_prompt(const History& history) const {
    const bool begun = !task_.messages.empty() && task_.messages.back().prefix;
    std::vector<Message> messages(
        history.messages.begin() + std::ssize(task_.messages) - (begun ? 1 : 0),
        history.messages.end());
    auto reply = history.replies.begin();
    for (Message& message : messages) {
      if (is_reply(message)) {
        message = message.tool_calls.empty() ? Message{"assistant", *reply}
                                             : with_reasoning_inline(std::move(message));
        ++reply;
      }
    }
    return messages_to_json(messages);
  }

  Task task_;
};

}  // namespace detail

inline std::unique_ptr<Environment> Task::operator()(Index) const {
  return std::make_unique<detail::TaskEnvironment>(*this);
}

}  // namespace cohort
