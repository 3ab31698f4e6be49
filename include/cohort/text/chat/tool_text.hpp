// Tools and their calls as a model reads and writes them.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/chat/message.hpp"
#include "cohort/text/jinja/print.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";

/// What the templates' `tojson` writes.
inline std::string template_json(const OrderedJson& value) {
  return std::string(jinja::to_json(jinja::from_json(value, jinja::kOwn)).bytes());
}

/// OpenAI's form, which transformers passes to a template.
inline OrderedJson function_json(const ToolSpec& tool) {
  OrderedJson whole = tool.written.is_null() ? as_function(OrderedJson::object()) : tool.written;
  OrderedJson& function = whole["function"];
  function["name"] = tool.name;
  if (!tool.description.empty()) {
    function["description"] = tool.description;
  }
  if (!tool.parameters.is_null()) {
    function["parameters"] = tool.parameters;
  }
  return whole;
}

/// A schema in few tokens, such as `a: string, b?: integer (How many)`. What this form cannot say
/// stays JSON.
inline std::string brief_parameters(const OrderedJson& schema) {
  if (schema.empty()) {
    return "";
  }
  const auto has = [](const OrderedJson& object, const char* key, OrderedJson::value_t type) {
    return object.contains(key) && object.at(key).type() == type ? 1U : 0U;
  };
  using Type = OrderedJson::value_t;
  if (has(schema, "type", Type::string) + has(schema, "properties", Type::object) +
          has(schema, "required", Type::array) !=
      schema.size()) {
    return template_json(schema);
  }
  const OrderedJson required = schema.value("required", OrderedJson::array());
  const OrderedJson properties = schema.value("properties", OrderedJson::object());
  std::string text;
  for (const auto& item : properties.items()) {
    const OrderedJson& property = item.value();
    const bool needed = std::find(required.begin(), required.end(), item.key()) != required.end();
    text += concat(text.empty() ? "" : ", ", item.key(), needed ? ": " : "?: ");
    const unsigned described = has(property, "description", Type::string);
    if (has(property, "type", Type::string) == 0 || property.size() != 1 + described) {
      text += template_json(property);
      continue;
    }
    text += property.at("type").get<std::string>();
    if (described != 0) {
      text += concat(" (", property.at("description").get<std::string>(), ")");
    }
  }
  return text;
}

/// The system prompt's part on tools, for a template that has none. Each token costs time.
inline void add_brief_tools(jinja::Text& text, const std::vector<ToolSpec>& tools,
                            jinja::Origin origin) {
  text.add("Tools:\n");
  for (const ToolSpec& tool : tools) {
    text.add(repair_utf8(concat(tool.name, '(', brief_parameters(tool.parameters), ')',
                                tool.description.empty() ? "" : ": ", tool.description, '\n')),
             origin);
  }
  text.add(R"(Call with <tool_call>{"name": ..., "arguments": {...}}</tool_call>)");
}

/// A Hermes-style call, after a newline unless it is the first of the text.
inline void add_hermes_call(jinja::Text& text, const jinja::Text& name,
                            const jinja::Text& arguments) {
  text.add(concat(text.size() > 0 ? "\n" : "", kCallOpen, "\n{\"name\": \""));
  text.add(name);
  text.add(R"(", "arguments": )");
  text.add(arguments);
  text.add(concat("}\n", kCallClose));
}

/// A tool's answer that is to stand between <tool_response> tags, and so cannot forge another.
inline std::string without_response_tags(std::string_view answer) {
  return replaced(replaced(answer, "<tool_response", "&lt;tool_response"), "</tool_response",
                  "&lt;/tool_response");
}

}  // namespace cohort::detail
