// Chooses tools by name, for flags and configuration files.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/calculator.hpp"
#include "cohort/rollout/tools/mcp_tools.hpp"
#include "cohort/rollout/tools/service_tools.hpp"
#include "cohort/sys/secrets.hpp"
#include "cohort/text/pattern.hpp"

namespace cohort {
namespace detail {

/// The command of "COMMAND,key=value,…". A command's own "a,b=c" is safe within quotes.
inline std::string_view command_before_options(std::string_view text) {
  require_utf8(text, "the command");
  const Pattern options(R"((, *[a-z_]+=[\w+.-]*)*$)", "the options' pattern");
  Pattern::Search search(options);
  return search.find(text) ? text.substr(0, search.begin()) : text;
}

}  // namespace detail

/// The tools called "calculator", "exec:COMMAND", "http://…", "mcp:COMMAND" or "mcp:http://…". The
/// last two may go on with `McpOptions`, as in "mcp:python3 server.py,session=episode".
inline std::vector<Tool> tools_by_name(std::string_view name, const ExecOptions& exec = {},
                                       const HttpOptions& http = {}) {
  if (name.starts_with("exec:")) {
    return exec_tools(std::string(name.substr(5)), exec);
  }
  if (name.starts_with("mcp:")) {
    const std::string_view rest = detail::trim_blanks(name.substr(4));
    const std::string_view server = detail::is_http_address(rest)
                                        ? detail::url_before_options(rest)
                                        : detail::command_before_options(rest);
    Spec spec(concat("mcp:", rest.substr(std::min(server.size() + 1, rest.size()))));
    return mcp_tools(std::string(detail::trim_blanks(server)), spec.fill(McpOptions{}), exec, http);
  }
  if (detail::is_http_address(name)) {
    return http_tools(std::string(name), http);
  }
  require(name == "calculator", "unknown tool '", detail::hidden_url(name),
          "'; choose one of: calculator, exec:COMMAND, http://ADDRESS, mcp:COMMAND, "
          "mcp:http://ADDRESS");
  return {calculator()};
}

}  // namespace cohort
