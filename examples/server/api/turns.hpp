// The whole text of an assistant's turn.
#pragma once

#include "cohort/text/chat/message.hpp"

namespace cohort::server {

/// Its content, after its reasoning as a <think> block.
inline std::string whole_turn(const Message& message) {
  const std::string thought = message.reasoning_content.value_or("");
  return thought.empty() ? message.content
                         : concat("<think>\n", thought, "\n</think>\n\n", message.content);
}

}  // namespace cohort::server
