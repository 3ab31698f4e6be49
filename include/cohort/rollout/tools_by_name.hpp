// Chooses tools by name, for flags and configuration files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/calculator.hpp"
#include "cohort/rollout/tools/service_tools.hpp"
#include "cohort/sys/secrets.hpp"

namespace cohort {

/// The tools called "calculator", "exec:COMMAND" or "http://…".
inline std::vector<Tool> tools_by_name(std::string_view name, const ExecOptions& exec = {},
                                       const HttpOptions& http = {}) {
  if (name.starts_with("exec:")) {
    return exec_tools(std::string(name.substr(5)), exec);
  }
  if (detail::is_http_address(name)) {
    return http_tools(std::string(name), http);
  }
  require(name == "calculator", "unknown tool '", detail::hidden_url(name),
          "'; choose one of: calculator, exec:COMMAND, http://ADDRESS");
  return {calculator()};
}

}  // namespace cohort
