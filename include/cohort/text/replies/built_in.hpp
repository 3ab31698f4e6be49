// The reply syntaxes of known families, and the choice of one for a chat template.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/replies/reader.hpp"

namespace cohort::detail {

/// Response templates by name. The opening mark of a call matches even where no name follows, so
/// that such a call is malformed and not text. Those without thinking may be given `kThinkTags`.
inline constexpr std::string_view kReplySyntaxes = R"json({
  "hermes": {"fields": {
    "tool_calls": {"open_pattern": "\\n?<tool_call>", "close": "</tool_call>", "content": "json"}}},

  "llama": {"fields": {
    "tool_calls": {
      "open_pattern": "\\A\\s*+(?:<\\|python_tag\\|>\\s*+)?(?=\\{)(?=.*?\"name\")(?=.*?\"(?:parameters|arguments)\")",
      "content": "json"}}},

  "mistral": {"fields": {
    "thinking": {"open": "[THINK]", "close": "[/THINK]"},
    "tool_calls": {"open": "[TOOL_CALLS]", "content": "json"}}},

  "ministral": {"fields": {
    "thinking": {"open": "[THINK]", "close": "[/THINK]"},
    "tool_calls": {
      "open_pattern": "\\[TOOL_CALLS\\](?:(?P<name>[^[]+)(?:\\[CALL_ID\\]\\w*)?\\[ARGS\\])?",
      "close_pattern": "(?=\\[TOOL_CALLS\\])",
      "content": "json",
      "transform": {"name": "{name}", "arguments": "{content}"}}}},

  "phi": {"fields": {
    "tool_calls": {"open": "<|tool_call|>", "close": "<|/tool_call|>", "content": "json"}}},

  "olmo": {"fields": {
    "tool_calls": {
      "open": "<function_calls>", "close": "</function_calls>", "content": "python-call-list"}}},

  "lfm": {"fields": {
    "tool_calls": {
      "open": "<|tool_call_start|>", "close": "<|tool_call_end|>", "content": "python-call-list"}}},

  "gemma": {"start_anchor": ["<|turn>model\n", "<tool_response|>"], "fields": {
    "thinking": {"open_pattern": "<\\|channel>thought\\n?", "close": "<channel|>"},
    "tool_calls": {
      "open_pattern": "<\\|tool_call>(?:call:(?P<name>[^{<\\s]+))?",
      "close": "<tool_call|>",
      "content": "json",
      "content_args": {"unquoted_keys": true, "string_delims": [["<|\"|>", "<|\"|>"]]},
      "transform": {"name": "{name}", "arguments": "{content}"}}}},

  "qwen3.5": {"fields": {
    "tool_calls": {
      "open_pattern": "\\n{0,2}<tool_call>(?:\\s*+<function=(?P<name>[^<>\\n]+)>)?",
      "close_pattern": "</tool_call>(?:\\n(?=<\\|im_end\\|>|\\Z))?",
      "content": "xml-inline",
      "content_args": {
        "tag_pattern": "<parameter=(?P<key>[^<>\\n]+)>\\n?+(?:(?P<value>.*?)\\n?</parameter>|.*)"},
      "transform": {"name": "{name}", "arguments": "{content}"}}}},

  "gpt-oss": {"fields": {
    "thinking": {"open": "<|channel|>analysis<|message|>", "close": "<|end|>"},
    "content": {
      "open_pattern": "<\\|channel\\|>(?:final|commentary)<\\|message\\|>",
      "close": ["<|end|>", "<|return|>"]},
    "tool_calls": {
      "open_pattern": "to=functions\\.(?P<name>[\\w.-]++).{0,80}?<\\|message\\|>",
      "close": "<|call|>",
      "content": "json",
      "transform": {"name": "{name}", "arguments": "{content}"}}}}
})json";

inline constexpr std::string_view kThinkTags =
    R"({"open_pattern": "\\A\\s*+<think>", "close_pattern": "</think>\\s*"})";

/// What a chat template makes of one reply that has nothing but `sample_call()`.
struct SampleReply {
  std::vector<Token> prompt;
  std::vector<Token> reply;
};

inline ToolCall sample_call() {
  return {"look_up", {{"word", "a b"}, {"count", 2}}};
}

inline std::vector<ToolSpec> sample_tools() {
  return tools_from_json(OrderedJson::parse(R"([{"type": "function", "function": {
    "name": "look_up", "description": "Looks up a word.", "parameters": {
      "type": "object", "required": ["word"], "properties": {
        "word": {"type": "string", "description": "Which"},
        "count": {"type": "integer", "description": "How often"}}}}}])"));
}

/// The first syntax that reads the sample's call back: the model's `own`, if that is not null, and
/// then the built-in ones. If none does, it is the model's own, or one without calls. With
/// `think_tags`, a syntax that has no other marks for thinking takes <think> and </think>.
inline ReplySyntax choose_syntax(const Json& own, const SampleReply& sample,
                                 const Tokenizer& tokenizer, bool think_tags) {
  const auto completed = [&](Json settings) {
    if (think_tags) {
      settings["fields"].emplace("thinking", Json::parse(kThinkTags));
    }
    return ReplySyntax(settings);
  };
  const auto reads_back = [&](const ReplySyntax& syntax) {
    const ReplyReader reader(syntax, tokenizer, view(sample.prompt), {.tools = sample_tools()});
    const std::vector<ToolCall> calls = reader.message(view(sample.reply)).tool_calls;
    return calls.size() == 1 && calls[0].name == sample_call().name &&
           Json(calls[0].arguments) == Json(sample_call().arguments);  // some templates sort them
  };
  ReplySyntax fallback = own.is_null() ? completed({{"fields", Json::object()}}) : ReplySyntax(own);
  if (reads_back(fallback)) {
    return fallback;
  }
  for (const Json& settings : Json::parse(kReplySyntaxes)) {
    if (!own.is_null() && !fallback.reads_calls()) {
      Json joined = own;
      joined["fields"]["tool_calls"] = settings.at("fields").at("tool_calls");
      if (ReplySyntax syntax(joined); reads_back(syntax)) {
        return syntax;
      }
    }
    if (ReplySyntax syntax = completed(settings); reads_back(syntax)) {
      return syntax;
    }
  }
  return fallback;
}

}  // namespace cohort::detail
