// Tools that another program offers, over JSON Lines or HTTP.
//
//     {"list_tools": true}           →  {"tools": [{"name", "description", "parameters"}, …]}
//     {"name": …, "arguments": {…}}  →  {"result": …}, or {"error": "why"} for bad arguments
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/rollout/services/exec_service.hpp"
#include "cohort/rollout/services/http_service.hpp"
#include "cohort/rollout/tool.hpp"

namespace cohort {
namespace detail {

inline std::vector<ToolSpec> read_tool_list(const std::string& text, const std::string& what) {
  // The order of a schema's keys shows in the prompt.
  const auto answer = parse_json<OrderedJson>(text, what);
  require(answer.contains("tools") && answer.at("tools").is_array() && !answer.at("tools").empty(),
          what, R"(: the answer to {"list_tools": true} must be {"tools": [...]}, with a tool)");
  std::vector<ToolSpec> specs;
  std::set<std::string> names;
  for (const OrderedJson& item : answer.at("tools")) {
    const OrderedJson& tool = item.contains("function") ? item.at("function") : item;
    const Json fields = tool;
    ToolSpec spec{field<std::string>(fields, "name", what),
                  field<std::string>(fields, "description", what, "")};
    spec.parameters = tool.value("parameters", OrderedJson());
    require(spec.parameters.is_object() || spec.parameters.is_null(), what, ": the parameters of '",
            spec.name, "' must be a JSON schema");
    require(!spec.name.empty() && names.insert(spec.name).second, what, ": the tool name '",
            spec.name, "' is empty or given twice");
    specs.push_back(std::move(spec));
  }
  return specs;
}

struct ToolReply {
  bool refused = false;  ///< The arguments were bad, and the text says why.
  std::string text{};
};

/// What `Tool::call` returns or throws for it.
inline std::string tool_text(ToolReply reply, const Service& service) {
  if (reply.refused) {
    fail(service.secrets().hidden_in(reply.text));
  }
  return std::move(reply.text);
}

inline std::string call_service_tool(const Service& service, const std::string& name,
                                     const Json& arguments) {
  const auto read = [](const std::string& text, const std::string& what) {
    const auto answer = parse_json<OrderedJson>(text, what);
    const bool refused = answer.contains("error") && !answer.at("error").is_null();
    require(refused || answer.contains("result"), what, ": expected 'result' or 'error'");
    const OrderedJson& value = answer.at(refused ? "error" : "result");
    return ToolReply{refused, plain_text(value)};
  };
  return tool_text(service.ask({{"name", name}, {"arguments", arguments}}, read), service);
}

inline std::vector<Tool> service_tools(const Service& service) {
  std::vector<ToolSpec> specs;
  try {
    specs = service.ask({{"list_tools", true}}, read_tool_list);
  } catch (const Error& error) {
    fail("cannot list the tools: ", error.what());
  }
  std::vector<Tool> tools;
  for (const ToolSpec& spec : specs) {
    tools.push_back({spec, [service, name = spec.name](const Json& arguments) {
                       return call_service_tool(service, name, arguments);
                     }});
  }
  return tools;
}

}  // namespace detail

/// The tools of a shell command, which starts now to list them and ends with the last of them. A
/// crash, a time-out or any other output breaks that call, and the next starts the command afresh.
/// But a line that answers no request breaks every later call: see ExecWatch.
inline std::vector<Tool> exec_tools(const std::string& command, const ExecOptions& options = {}) {
  return detail::service_tools(detail::exec_service("tool", command, options));
}

/// The tools of an endpoint, which is asked now to list them. Every request is a POST to `url`.
inline std::vector<Tool> http_tools(const std::string& url, const HttpOptions& options = {}) {
  return detail::service_tools(detail::http_service("tool", url, options));
}

}  // namespace cohort
