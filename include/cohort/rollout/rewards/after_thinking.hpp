// The part of a reply that is graded: what a model says once it has finished thinking.
#pragma once

#include <optional>
#include <string_view>

#include "cohort/text/unicode.hpp"

namespace cohort::detail {

/// What follows the last </think> and its white space, or all of a reply without thinking. A reply
/// whose thinking never closes has said nothing.
inline std::optional<std::string_view> after_thinking(std::string_view reply) {
  constexpr std::string_view kClose = "</think>";
  if (const std::size_t close = reply.rfind(kClose); close != reply.npos) {
    reply = trim_left(reply.substr(close + kClose.size()), is_space);
  }
  return reply.find("<think>") == reply.npos ? std::optional(reply) : std::nullopt;
}

}  // namespace cohort::detail
