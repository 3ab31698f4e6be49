// Tools and their calls as a model reads and writes them.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/chat/message.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail {

inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";

/// A finite number as Python's `repr` writes it.
inline std::string python_float(double number) {
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  char digits[32];
  const std::string text(digits,
                         std::to_chars(digits, digits + sizeof(digits), number, format).ptr);
  return fixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

/// What the templates' `tojson` writes: one line, or with an `indent` a line for each item.
inline std::string template_json(const OrderedJson& value, int indent = 0, int depth = 0) {
  require(depth <= kMaxJsonDepth, "a tool's JSON is nested more than ", kMaxJsonDepth,
          " levels deep");
  if (value.is_number_float() && std::isfinite(value.get<double>())) {
    return python_float(value.get<double>());
  }
  if (!value.is_structured() || value.empty()) {
    return value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
  }
  const auto line = [&](int level) {
    return indent == 0 ? "" : "\n" + std::string(static_cast<std::size_t>(indent) * level, ' ');
  };
  std::string text = value.is_object() ? "{" : "[";
  for (const auto& item : value.items()) {
    if (text.size() > 1) {
      text += indent == 0 ? ", " : ",";
    }
    text += line(depth + 1);
    if (value.is_object()) {
      text += template_json(item.key()) + ": ";
    }
    text += template_json(item.value(), indent, depth + 1);
  }
  return concat(text, line(depth), value.is_object() ? '}' : ']');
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
inline std::string brief_tools(const std::vector<ToolSpec>& tools) {
  std::string text = "Tools:\n";
  for (const ToolSpec& tool : tools) {
    text += concat(tool.name, '(', brief_parameters(tool.parameters), ')',
                   tool.description.empty() ? "" : ": ", tool.description, '\n');
  }
  return text + R"(Call with <tool_call>{"name": ..., "arguments": {...}}</tool_call>)";
}

/// Qwen's wording. Some Qwen2.5 templates double the braces of the example.
inline std::string qwen_tools(const std::vector<ToolSpec>& tools, bool doubled_braces) {
  std::string text =
      "# Tools\n\nYou may call one or more functions to assist with the user query.\n\n"
      "You are provided with function signatures within <tools></tools> XML tags:\n<tools>";
  for (const ToolSpec& tool : tools) {
    text += concat('\n', template_json(function_json(tool)));
  }
  return concat(text,
                "\n</tools>\n\nFor each function call, return a json object with function name and "
                "arguments within <tool_call></tool_call> XML tags:\n<tool_call>\n",
                doubled_braces ? "{{" : "{",
                R"("name": <function-name>, "arguments": <args-json-object>)",
                doubled_braces ? "}}" : "}", "\n</tool_call>");
}

/// Llama 3.1's wording, which opens the first user message.
inline std::string llama_tools(const std::vector<ToolSpec>& tools) {
  std::string text =
      "Given the following functions, please respond with a JSON for a function call with its "
      "proper arguments that best answers the given prompt.\n\nRespond in the format "
      R"({"name": function name, "parameters": dictionary of argument name and its value}.)"
      "Do not use variables.\n\n";
  for (const ToolSpec& tool : tools) {
    text += template_json(function_json(tool), 4) + "\n\n";
  }
  return text;
}

inline std::string call_json(const ToolCall& call, std::string_view arguments_key) {
  return concat(R"({"name": ")", call.name, R"(", ")", arguments_key, R"(": )",
                template_json(call.arguments), '}');
}

/// Hermes-style calls, each after a newline but for a first that follows no text.
inline std::string hermes_calls(const std::vector<ToolCall>& calls, bool after_text) {
  std::string text;
  for (const ToolCall& call : calls) {
    text += concat(after_text || !text.empty() ? "\n" : "", kCallOpen, '\n',
                   call_json(call, "arguments"), '\n', kCallClose);
  }
  return text;
}

/// A tool's answer between its tags. Such tags inside it are escaped, so it cannot forge another.
inline std::string tool_response(std::string_view answer) {
  std::string text = "<tool_response>\n";
  for (std::size_t at = 0; at < answer.size(); ++at) {
    const std::string_view rest = answer.substr(at);
    const bool is_tag = rest.starts_with("<tool_response") || rest.starts_with("</tool_response");
    text += is_tag ? "&lt;" : rest.substr(0, 1);
  }
  return text + "\n</tool_response>";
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
