// Gives an episode's tools their own sessions, and ends those.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cohort/rollout/tool.hpp"

namespace cohort {

/// `wanted`, or fewer if the tools allow fewer sessions. It is meant for `max_active`.
inline Index episodes_at_once(const std::vector<Tool>& tools, Index wanted) {
  for (const Tool& tool : tools) {
    wanted = tool.sessions ? std::min(wanted, tool.sessions->most) : wanted;
  }
  return wanted;
}

namespace detail {

/// The tools of one source then call one new session. Returns whether there is any such tool.
inline bool open_sessions(std::vector<Tool>& tools) {
  std::map<const ToolSessions*, std::shared_ptr<ToolSessions::Session>> opened;
  for (Tool& tool : tools) {
    if (tool.sessions) {
      auto& session = opened[tool.sessions.get()];
      if (!session) {
        session = std::make_shared<ToolSessions::Session>(tool.sessions->open());
      }
      tool.call = [session, name = tool.spec.name](const Json& arguments) {
        return (*session)(name, arguments);
      };
    }
  }
  return !opened.empty();
}

inline void close_sessions(std::vector<Tool>& tools) {
  for (Tool& tool : tools) {
    if (tool.sessions) {
      tool.call = nullptr;
    }
  }
}

}  // namespace detail
}  // namespace cohort
