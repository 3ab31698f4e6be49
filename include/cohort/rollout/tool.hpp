// A tool: a function that a model may call in the course of an episode.
#pragma once

#include <functional>
#include <string>

#include "cohort/text/chat/tool_spec.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

struct Tool {
  ToolSpec spec{};

  /// Takes a JSON object, and returns the text that the model reads. It may block, and may run on
  /// several threads at once. An InputError means bad arguments: the model gets its message as the
  /// reply. Any other exception means a broken tool: that episode fails, and has no reward.
  std::function<std::string(const Json& arguments)> call{};
};

}  // namespace cohort
