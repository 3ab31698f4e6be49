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

/// A call from its JSON, or a call whose `error` tells the model what is wrong.
inline ToolCall read_call(std::string_view text) {
  try {
    return call_from_json(parse_json<OrderedJson>(text, "the tool call"), "the tool call");
  } catch (const InputError& error) {
    return {.error = error.what()};
  }
}

/// Where the call that starts at `from` ends: at its closing tag, or else with the text. A closing
/// tag inside a JSON string does not count.
inline std::size_t end_of_call(std::string_view text, std::size_t from) {
  bool quoted = false;
  std::size_t at = from;
  for (; at < text.size() && (quoted || text[at] != '<'); ++at) {
    quoted = text[at] == '"' ? !quoted : quoted;
    at += quoted && text[at] == '\\' ? 1 : 0;
  }
  if (at < text.size() && text.substr(at).starts_with(kCallClose)) {
    return at;
  }
  return std::min(text.find(kCallClose, from), text.size());
}

/// Takes the calls out of a reply. The text before `from` is thinking, which calls nothing.
inline Message read_hermes_reply(std::string_view text, std::size_t from) {
  Message reply{.role = "assistant"};
  std::size_t copied = 0;
  for (std::size_t open = text.find(kCallOpen, from); open != std::string_view::npos;
       open = text.find(kCallOpen, copied)) {
    const std::size_t begin = open + kCallOpen.size();
    const std::size_t end = end_of_call(text, begin);
    const std::string_view before = text.substr(copied, open - copied);
    reply.content += before.substr(0, before.size() - (before.ends_with('\n') ? 1 : 0));
    reply.tool_calls.push_back(read_call(text.substr(begin, end - begin)));
    copied = std::min(end + kCallClose.size(), text.size());
  }
  reply.content += text.substr(copied);
  return reply;
}

/// Llama's call is a whole reply of JSON with a name and parameters. Other JSON is an answer.
inline Message read_llama_reply(std::string_view text) {
  const std::string_view body = trim(text, is_space);
  const auto has = [&](std::string_view key) { return body.find(key) != std::string_view::npos; };
  if (body.starts_with('{') && has(R"("name")") &&
      (has(R"("parameters")") || has(R"("arguments")"))) {
    return {.role = "assistant", .tool_calls = {read_call(body)}};
  }
  return {.role = "assistant", .content = std::string(text)};
}

}  // namespace cohort::detail
