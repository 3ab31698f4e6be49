// A reward that another program works out, in any language, over JSON Lines.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/rollout/line_process.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

struct ExecOptions {
  /// For each reply. The first one's includes the command's start.
  double timeout_seconds = 60;
};

/// Runs a shell command that stays alive. For each reply it reads one JSON line, the row's fields
/// and `response`, and writes one: {"reward": 0.5}, or {"reward": null, "error": "why"}.
///
/// A crash, a time-out or any other output gives a missing reward, and the next call starts the
/// command afresh. Copies share the process, and calls from several threads take turns.
class ExecReward {
 public:
  explicit ExecReward(std::string command, ExecOptions options = {})
      : command_(std::move(command)), options_(options) {
    detail::require(!detail::trim(command_, detail::is_space).empty(),
                    "the exec reward needs a command, as in 'exec:python3 reward.py'");
    detail::require(options.timeout_seconds > 0, "timeout_seconds is ", options.timeout_seconds,
                    "; it must be above 0");
  }

  RewardResult operator()(const Json& row, std::string_view response) const {
    detail::require(row.is_object(), "a row must be a JSON object, but its type is ",
                    row.type_name());
    Json request = row;
    request["response"] = response;
    // ASCII reads the same in every locale.
    const std::string line = request.dump(-1, ' ', true, Json::error_handler_t::replace) + '\n';
    const std::lock_guard lock(shared_->mutex);
    try {
      return read_answer(ask(line));
    } catch (const Error& error) {
      shared_->process.reset();  // Its later lines could be taken for other replies' answers.
      return failure(error.what());
    }
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::optional<detail::LineProcess> process;
  };

  std::string ask(const std::string& line) const {
    std::optional<detail::LineProcess>& process = shared_->process;
    if (process) {
      try {
        return process->ask(line, options_.timeout_seconds);
      } catch (const Error&) {
        if (!process->ended_between_requests()) {
          throw;
        }
      }
    }
    return process.emplace(command_).ask(line, options_.timeout_seconds);
  }

  RewardResult read_answer(const std::string& line) const {
    const std::string what = "answered " + detail::excerpt(line.substr(0, 100));
    const Json answer = detail::parse_json(line, what);
    if (answer.contains("reward") && answer.at("reward").is_null()) {
      const Json cause = answer.value("error", Json());
      return failure(cause.is_null() ? "gave no reward" : "gave no reward: " + cause.dump());
    }
    return {.value = detail::field<double>(answer, "reward", what)};
  }

  RewardResult failure(std::string_view cause) const {
    return {.failure =
                detail::concat("the reward command ", detail::excerpt(command_), ' ', cause)};
  }

  std::string command_;
  ExecOptions options_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace cohort
