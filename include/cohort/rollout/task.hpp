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

class TaskEnvironment : public Environment {
 public:
  explicit TaskEnvironment(Task task) : task_(std::move(task)) {
    require(task_.reward || task_.turn_reward, "the task has neither a reward nor a turn_reward");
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
    if (!task_.reward) {
      return {.value = 0};
    }
    std::string text;
    for (std::size_t i = 0; task_.graded == Graded::all_replies && i + 1 < history.replies.size();
         ++i) {
      text += history.replies[i] + "\n";
    }
    return task_.reward(task_.row, text + history.replies.back());
  }

 private:
  Task task_;
};

}  // namespace detail

inline std::unique_ptr<Environment> Task::operator()(Index) const {
  return std::make_unique<detail::TaskEnvironment>(*this);
}

}  // namespace cohort
