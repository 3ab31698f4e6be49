// The reply syntaxes of known families, and the choice of one for a chat template.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/replies/reader.hpp"

namespace cohort::detail {

/// Response templates by name. The opening mark of a call matches even where no name follows, so
/// that such a call is malformed and not text.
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

/// Marks of thinking for a syntax that has none, each under the text by which a template shows it.
inline constexpr std::string_view kThinkingMarks = R"({
  "<think>": {"open_pattern": "\\A\\s*+<think>", "close_pattern": "</think>\\s*"},
  "[THINK]": {"open": "[THINK]", "close": "[/THINK]"}})";

/// A generation prompt and the reply after it. Both are empty if the chat template raises.
struct SampleTurn {
  std::string prompt{};
  std::string reply{};
};

struct SampleReplies {
  SampleTurn call{};       ///< It has nothing but `sample_call()`.
  SampleTurn answer{};     ///< It says `kSampleAnswer`.
  std::string thinking{};  ///< Prompts and replies with thinking on and off, all joined.
};

inline constexpr const char* kSampleAnswer = "Yes";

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

/// `write` gives the `SampleTurn` of a reply. `thinks` says whether the template has a place for
/// thinking.
template <class Write>
SampleReplies sample_replies(const Write& write, const OrderedJson& kwargs, bool thinks) {
  const auto attempt = [&](const Message& reply, const RenderOptions& options) {
    try {
      return write(reply, options);
    } catch (const InputError&) {
      return SampleTurn();
    }
  };
  const Message calling{.role = "assistant", .tool_calls = {sample_call()}};
  SampleReplies samples{attempt(calling, {.tools = sample_tools(), .kwargs = kwargs}),
                        attempt({"assistant", kSampleAnswer}, {.kwargs = kwargs})};
  for (const bool enabled : {true, false}) {
    Message reply{"assistant", kSampleAnswer};
    if (thinks && enabled) {
      reply.reasoning_content = "Well";
    }
    const SampleTurn turn = attempt(reply, {.enable_thinking = enabled, .kwargs = kwargs});
    samples.thinking += turn.prompt + turn.reply;
  }
  return samples;
}

inline Message read_sample(const SampleTurn& turn, const ReplySyntax& syntax,
                           const Tokenizer& tokenizer) {
  const std::vector<Token> prompt = tokenizer.encode(turn.prompt);
  const std::vector<Token> reply = tokenizer.encode(turn.reply, {.continues = true});
  return ReplyReader(syntax, tokenizer, view(prompt), {.tools = sample_tools()})
      .message(view(reply));
}

/// The model's `own` syntax, unless that is null, or loses an answer and so is for another chat
/// template. Calls that it cannot read are left to the first built-in syntax that can, if any.
inline ReplySyntax choose_syntax(const Json& own, const SampleReplies& samples,
                                 const Tokenizer& tokenizer) {
  const Json all_marks = Json::parse(kThinkingMarks);
  const auto with_thinking = [&](Json settings) {
    for (const auto& marks : all_marks.items()) {
      if (samples.thinking.find(marks.key()) != std::string::npos) {
        settings["fields"].emplace("thinking", marks.value());
      }
    }
    return ReplySyntax(settings);
  };
  const auto reads_call = [&](const ReplySyntax& syntax) {
    const std::vector<ToolCall> calls = read_sample(samples.call, syntax, tokenizer).tool_calls;
    return calls.size() == 1 && calls[0].name == sample_call().name &&
           Json(calls[0].arguments) == Json(sample_call().arguments);  // some templates sort them
  };
  const ReplySyntax given = own.is_null() ? ReplySyntax() : ReplySyntax(own);
  const bool fits =
      !own.is_null() && (samples.answer.reply.empty() ||
                         !read_sample(samples.answer, given, tokenizer).content.empty());
  if (fits && reads_call(given)) {
    return given;
  }
  for (const Json& settings : Json::parse(kReplySyntaxes)) {
    if (const ReplySyntax syntax = with_thinking(settings); reads_call(syntax)) {
      return fits ? given.with_calls_of(syntax) : syntax;
    }
  }
  return fits ? given : with_thinking({{"fields", Json::object()}});
}

}  // namespace cohort::detail
