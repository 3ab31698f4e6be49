// Writes a chat format as a Jinja template, so that other programs lay text out as ChatLayout does.
#pragma once

#include <string>
#include <string_view>

#include "cohort/text/chat/formats.hpp"
#include "cohort/text/chat/tool_text.hpp"

namespace cohort::detail {

/// A template's first line is this, the quoted token that ends a reply, and " %}".
inline constexpr std::string_view kJinjaReplyEnd = "{%- set reply_end = ";

inline constexpr std::string_view kJinjaBriefTools = R"jinja(
{%- macro brief(schema) %}
  {%- if [schema.type is string, schema.properties is mapping, schema.required is defined]
         | select | list | length != schema | length %}
    {{- schema | tojson }}
  {%- else %}
    {%- for key, own in (schema.properties or {}).items() %}
      {{- ("" if loop.first else ", ") + key + (": " if key in (schema.required or []) else "?: ") }}
      {%- if own.type is string and own | length == (2 if own.description is string else 1) %}
        {{- own.type + (" (" + own.description + ")" if own.description is string else "") }}
      {%- else %}
        {{- own | tojson }}
      {%- endif %}
    {%- endfor %}
  {%- endif %}
{%- endmacro %}
{%- macro described(tools) %}
  {{- "Tools:\n" }}
  {%- for item in tools %}
    {%- set tool = item.function or item %}
    {{- tool.name + "(" + brief(tool.parameters or {}) + ")" }}
    {{- (": " + tool.description if tool.description else "") + "\n" }}
  {%- endfor %}
  {{- 'Call with <tool_call>{"name": ..., "arguments": {...}}</tool_call>' }}
{%- endmacro %})jinja";

inline constexpr std::string_view kJinjaListedTools = R"jinja(
{%- macro described(tools) %}
  {{- before_tools }}
  {%- for item in tools %}
    {%- set tool = item if item.function else {"type": "function", "function": item} %}
    {{- tool | tojson(indent=4) + "\n\n" if dated else "\n" + tool | tojson }}
  {%- endfor %}
  {{- after_tools }}
{%- endmacro %})jinja";

inline constexpr std::string_view kJinjaTurns = R"jinja(
{%- macro header(role) %}
  {{- "<|start_header_id|>" + role + "<|end_header_id|>\n\n" if llama else "<|im_start|>" + role + "\n" }}
{%- endmacro %}
{%- macro turn(role, text) %}
  {{- header(role) + text }}
  {{- reply_end if role == "assistant" else "<|eot_id|>" if llama else "<|im_end|>" }}
  {{- "" if llama else "\n" }}
{%- endmacro %}
{%- macro text_of(message) %}
  {{- (message.content or "") | trim if llama else message.content or "" }}
{%- endmacro %}
{%- macro call_json(item, key) %}
  {%- set made = item.function or item %}
  {{- '{"name": "' + made.name + '", "' + key + '": ' }}
  {{- (made.arguments if made.arguments is string else (made.arguments or {}) | tojson) + "}" }}
{%- endmacro %}
{%- macro calls(message, text) %}
  {%- for item in message.tool_calls or [] %}
    {{- ("\n" if text or not loop.first else "") + "<tool_call>\n" }}
    {{- call_json(item, "arguments") + "\n</tool_call>" }}
  {%- endfor %}
{%- endmacro %}
{%- macro with_thinking(message, recent, last) %}
  {%- set text = message.content or "" %}
  {%- set thought = message.reasoning_content or "" %}
  {%- if message.reasoning_content is not string and "</think>" in text %}
    {%- set thought = text.split("</think>")[0].split("<think>")[-1].strip("\n") %}
    {%- set text = text.split("</think>")[-1].lstrip("\n") %}
  {%- endif %}
  {%- if recent and (last or thought) %}
    {{- "<think>\n" + thought.strip("\n") + "\n</think>\n\n" + text.lstrip("\n") }}
  {%- else %}
    {{- text }}
  {%- endif %}
  {{- calls(message, text) }}
{%- endmacro %}

{%- set state = namespace(first=1 if messages[0].role == "system" else 0, question=messages | length - 1) %}
{%- set system = text_of(messages[0]) if state.first else default_system %}
{{- "<|begin_of_text|>" if llama else "" }}
{%- if dated %}
  {{- turn("system", ("Environment: ipython\n" if tools else "")
        + "Cutting Knowledge Date: December 2023\nToday Date: "
        + date_string | default("26 Jul 2024") + "\n\n" + system) }}
  {%- if tools %}
    {{- turn("user", described(tools) + text_of(messages[state.first])) }}
    {%- set state.first = state.first + 1 %}
  {%- endif %}
{%- elif state.first or system %}
  {{- turn("system", system + ("\n\n" + described(tools) if tools else "")) }}
{%- elif tools %}
  {{- turn("system", described(tools)) }}
{%- endif %}

{%- for message in messages %}
  {%- if message.role == "user" and not (message.content.startswith("<tool_response>")
                                         and message.content.endswith("</tool_response>")) %}
    {%- set state.question = loop.index0 %}
  {%- endif %}
{%- endfor %}
{%- for message in messages %}
  {%- if loop.index0 < state.first %}
  {%- elif message.role == "tool" and dated %}
    {{- turn("ipython", message.content | tojson) }}
  {%- elif message.role == "tool" %}
    {{- header("user") if loop.first or loop.previtem.role != "tool" else "\n" }}
    {{- "<tool_response>\n" + message.content.replace("<tool_response", "&lt;tool_response")
          .replace("</tool_response", "&lt;/tool_response") + "\n</tool_response>" }}
    {%- if loop.last or loop.nextitem.role != "tool" %}
      {{- "<|eot_id|>" if llama else "<|im_end|>\n" }}
    {%- endif %}
  {%- elif message.role == "assistant" and thinks != "never" %}
    {{- turn("assistant", with_thinking(message, loop.index0 > state.question, loop.last)) }}
  {%- elif message.tool_calls and dated %}
    {{- turn("assistant", call_json(message.tool_calls[0], "parameters")) }}
  {%- else %}
    {{- turn(message.role, text_of(message) + calls(message, text_of(message))) }}
  {%- endif %}
{%- endfor %}

{%- if add_generation_prompt %}
  {{- header("assistant") }}
  {%- if thinks == "always" %}
    {{- "<think>\n" }}
  {%- elif thinks == "optional" and enable_thinking is defined and not enable_thinking %}
    {{- "<think>\n\n</think>\n\n" }}
  {%- endif %}
{%- endif %}
)jinja";

inline std::string jinja_template(const ChatFormat& format, std::string_view reply_end) {
  const auto quoted = [](std::string_view text) { return template_json(std::string(text)); };
  const auto set = [](std::string_view name, const auto& value) {
    return concat("\n{%- set ", name, " = ", value, " %}");
  };
  constexpr std::string_view kThinks[] = {"never", "optional", "always"};
  std::string text = concat(kJinjaReplyEnd, quoted(reply_end), " %}", set("llama", format.llama),
                            set("dated", format.dated),
                            set("thinks", quoted(kThinks[static_cast<int>(format.prompt)])),
                            set("default_system", quoted(format.default_system)));
  if (format.tools == ToolStyle::brief) {
    return concat(text, kJinjaBriefTools, kJinjaTurns);
  }
  const std::string wording = format.tools == ToolStyle::llama
                                  ? llama_tools({})
                                  : qwen_tools({}, format.tools == ToolStyle::qwen_doubled_braces);
  const std::size_t list = std::min(wording.find("\n</tools>"), wording.size());
  return concat(text, set("before_tools", quoted(wording.substr(0, list))),
                set("after_tools", quoted(wording.substr(list))), kJinjaListedTools, kJinjaTurns);
}

}  // namespace cohort::detail
