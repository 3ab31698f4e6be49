// Our own short templates, which a model without one can be given by name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"

namespace cohort::detail {

// Other programs run these too, so they also take bare tools and calls, and a content of none.

inline constexpr std::string_view kChatMlTurn = R"jinja(
{%- macro turn(role, text=none) %}
  {{- "<|im_start|>" + role + "\n" + (text + "<|im_end|>\n" if text is string else "") }}
{%- endmacro %}
{%- macro text_of(message) %}{{ message.content or "" }}{% endmacro %})jinja";

inline constexpr std::string_view kLlamaTurn = R"jinja(
{%- macro turn(role, text=none) %}
  {{- "<|start_header_id|>" + role + "<|end_header_id|>\n\n" }}
  {{- text + "<|eot_id|>" if text is string else "" }}
{%- endmacro %}
{%- macro text_of(message) %}{{ (message.content or "") | trim }}{% endmacro %}
{{- "<|begin_of_text|>" }})jinja";

inline constexpr std::string_view kBriefTools = R"jinja(
{%- macro brief(schema) %}
  {%- if (1 if schema.type is string else 0) + (1 if schema.properties is mapping else 0)
         + (1 if schema.required is defined else 0) != schema | length %}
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
{%- macro described() %}
  {{- "Tools:\n" }}
  {%- for item in tools %}
    {%- set tool = item.function or item %}
    {{- tool.name + "(" + brief(tool.parameters or {}) + ")" }}
    {{- (": " + tool.description if tool.description else "") + "\n" }}
  {%- endfor %}
  {{- 'Call with <tool_call>{"name": ..., "arguments": {...}}</tool_call>' }}
{%- endmacro %})jinja";

inline constexpr std::string_view kQwenTools = R"jinja(
{%- macro described() %}
  {{- "# Tools\n\nYou may call one or more functions to assist with the user query.\n\n" }}
  {{- "You are provided with function signatures within <tools></tools> XML tags:\n<tools>" }}
  {%- for item in tools %}
    {{- "\n" + (item if item.function else {"type": "function", "function": item}) | tojson }}
  {%- endfor %}
  {{- "\n</tools>\n\nFor each function call, return a json object with function name and " }}
  {{- "arguments within <tool_call></tool_call> XML tags:\n<tool_call>\n" + "{" * braces }}
  {{- '"name": <function-name>, "arguments": <args-json-object>' + "}" * braces }}
  {{- "\n</tool_call>" }}
{%- endmacro %})jinja";

inline constexpr std::string_view kCallJson = R"jinja(
{%- macro call_json(item, key) %}
  {%- set made = item.function or item %}
  {{- '{"name": "' + made.name + '", "' + key + '": ' }}
  {{- (made.arguments if made.arguments is string else (made.arguments or {}) | tojson) + "}" }}
{%- endmacro %}
{%- set skipped = 1 if messages[0].role == "system" else 0 %}
{%- set system = text_of(messages[0]) if skipped else default_system %})jinja";

/// With `thinks`, a reply's thinking is shown only since the last question.
inline constexpr std::string_view kHermesTurns = R"jinja(
{%- if tools %}
  {{- turn("system", (system + "\n\n" if skipped or system else "") + described()) }}
{%- elif skipped or system %}
  {{- turn("system", system) }}
{%- endif %}
{%- set state = namespace(question=messages | length, answers=[]) %}
{%- for message in messages[skipped:] if thinks %}
  {%- if message.role == "user" and not (message.content.startswith("<tool_response>")
                                         and message.content.endswith("</tool_response>")) %}
    {%- set state.question = loop.index %}
  {%- endif %}
{%- endfor %}
{%- for message in messages[skipped:] %}
  {%- set text = text_of(message) %}
  {%- set thought = message.reasoning_content or "" %}
  {%- if thinks and message.role == "assistant" and message.reasoning_content is not string
         and "</think>" in text %}
    {%- set thought = text.split("</think>")[0].split("<think>")[-1].strip("\n") %}
    {%- set text = text.split("</think>")[-1].lstrip("\n") %}
  {%- endif %}
  {%- set calls %}
    {%- for item in message.tool_calls or [] %}
      {{- ("\n" if text or not loop.first else "") + "<tool_call>\n" }}
      {{- call_json(item, "arguments") + "\n</tool_call>" }}
    {%- endfor %}
  {%- endset %}
  {%- if message.role == "tool" %}
    {%- set state.answers = state.answers + ["<tool_response>\n" + message.content
          .replace("<tool_response", "&lt;tool_response")
          .replace("</tool_response", "&lt;/tool_response") + "\n</tool_response>"] %}
    {%- if loop.last or loop.nextitem.role != "tool" %}
      {{- turn("user", state.answers | join("\n")) }}
      {%- set state.answers = [] %}
    {%- endif %}
  {%- elif message.role == "assistant" and loop.index > state.question and (loop.last or thought) %}
    {{- turn("assistant", "<think>\n" + thought.strip("\n") + "\n</think>\n\n"
                          + text.lstrip("\n") + calls) }}
  {%- else %}
    {{- turn(message.role, text + calls) }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- turn("assistant") }}
  {%- if thinks == "always" %}
    {{- "<think>\n" }}
  {%- elif thinks and enable_thinking is defined and not enable_thinking %}
    {{- "<think>\n\n</think>\n\n" }}
  {%- endif %}
{%- endif %}
)jinja";

inline constexpr std::string_view kDatedTurns = R"jinja(
{{- turn("system", ("Environment: ipython\n" if tools else "")
      + "Cutting Knowledge Date: December 2023\nToday Date: "
      + date_string | default("26 Jul 2024") + "\n\n" + system) }}
{%- if tools and (messages[skipped] or {}).role != "user" %}
  {{- raise_exception("tools go in the first user message; open the conversation with one") }}
{%- endif %}
{%- for message in messages[skipped:] %}
  {%- if tools and loop.first %}
    {%- set described %}
      {{- "Given the following functions, please respond with a JSON for a function call with " }}
      {{- "its proper arguments that best answers the given prompt.\n\nRespond in the format " }}
      {{- '{"name": function name, "parameters": dictionary of argument name and its value}.' }}
      {{- "Do not use variables.\n\n" }}
      {%- for item in tools %}
        {{- (item if item.function else {"type": "function", "function": item}) | tojson(indent=4) }}
        {{- "\n\n" }}
      {%- endfor %}
    {%- endset %}
    {{- turn("user", described + text_of(message)) }}
  {%- elif message.role == "tool" %}
    {{- turn("ipython", message.content | tojson) }}
  {%- elif not message.tool_calls %}
    {{- turn(message.role, text_of(message)) }}
  {%- elif message.tool_calls | length == 1 %}
    {{- turn("assistant", call_json(message.tool_calls[0], "parameters")) }}
  {%- else %}
    {{- raise_exception("a message has several tool calls, but Llama takes one at a time") }}
  {%- endif %}
{%- endfor %}
{{- turn("assistant") if add_generation_prompt else "" }}
)jinja";

struct NamedTemplate {
  std::string_view name{};
  std::string_view turn = kChatMlTurn;
  std::string_view tools = kBriefTools;
  std::string_view turns = kHermesTurns;
  std::string_view default_system{};
  std::string_view thinks{};
  int braces = 1;  ///< around the example of a call, which some Qwen2.5 checkpoints double

  std::string text() const {
    return concat("{#- cohort's chat template '", name, "' #}\n{%- set default_system = \"",
                  default_system, "\" %}\n{%- set thinks = \"", thinks,
                  "\" %}\n{%- set braces = ", braces, " %}", turn, tools, kCallJson, turns);
  }

  /// The special tokens that it writes.
  std::vector<std::string_view> markers() const {
    if (turn == kLlamaTurn) {
      return {"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"};
    }
    return {"<|im_start|>", "<|im_end|>"};
  }
};

inline constexpr std::string_view kQwenSystem =
    "You are Qwen, created by Alibaba Cloud. You are a helpful assistant.";

inline constexpr NamedTemplate kNamedTemplates[] = {
    {.name = "chatml"},
    {.name = "smollm2",
     .default_system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"},
    {.name = "qwen2", .default_system = "You are a helpful assistant."},
    {.name = "qwen2-base", .default_system = "You are a helpful assistant"},
    {.name = "qwen2.5", .tools = kQwenTools, .default_system = kQwenSystem},
    {.name = "qwen2.5-braces", .tools = kQwenTools, .default_system = kQwenSystem, .braces = 2},
    {.name = "qwen2.5-base", .tools = kQwenTools, .default_system = "You are a helpful assistant."},
    {.name = "qwen3", .tools = kQwenTools, .thinks = "optional"},
    {.name = "qwen3-instruct", .tools = kQwenTools},
    {.name = "qwen3-thinking", .tools = kQwenTools, .thinks = "always"},
    {.name = "llama3", .turn = kLlamaTurn},
    {.name = "llama3.1", .turn = kLlamaTurn, .tools = "", .turns = kDatedTurns},
    {.name = "llama3.2", .turn = kLlamaTurn, .tools = "", .turns = kDatedTurns},
};

inline const NamedTemplate* find_named_template(std::string_view name) {
  for (const NamedTemplate& named : kNamedTemplates) {
    if (named.name == name) {
      return &named;
    }
  }
  return nullptr;
}

}  // namespace cohort::detail
