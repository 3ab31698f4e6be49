// A tool: a function that a model may call in the course of an episode.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "cohort/core/config.hpp"
#include "cohort/text/chat/tool_spec.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

/// A source of state that some tools share within an episode, and that no other episode sees.
struct ToolSessions {
  /// Answers the calls of one episode, one after another, as `Tool::call` does.
  using Session = std::function<std::string(const std::string& name, const Json& arguments)>;

  /// Is called as an episode opens, on any thread. Its result is destroyed as the episode ends.
  std::function<Session()> open{};
  /// The most that should be open at once.
  Index most = 256;
};

struct Tool {
  ToolSpec spec{};

  /// Takes a JSON object, and returns the text that the model reads. It may block, and may run on
  /// several threads at once. An InputError means bad arguments: the model gets its message as the
  /// reply. Any other exception means a broken tool: that episode fails, and has no reward.
  std::function<std::string(const Json& arguments)> call{};

  /// If set, an episode calls a session of its own in the place of `call`.
  std::shared_ptr<const ToolSessions> sessions{};
};

}  // namespace cohort
