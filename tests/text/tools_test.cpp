#include "cohort/text/chat.hpp"
#include "cohort/text/streaming.hpp"
#include "support/catch.hpp"
#include "text/tiny_tokenizer.hpp"

namespace cohort::test {

ChatRenderer tiny_renderer(std::string_view name) {
  return {Tokenizer::from_json(tiny_file()), name};
}

/// The conversation's text, with each trained stretch in brackets.
std::string bracketed(std::string_view name, const std::vector<Message>& messages,
                      const RenderOptions& options = {}) {
  const Tokenizer tokenizer = Tokenizer::from_json(tiny_file());
  const auto [tokens, mask] = ChatRenderer(tokenizer, name).render_masked(messages, options);
  REQUIRE(tokens.size() == mask.size());
  std::string text;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    text += mask[i] == 1 && mask[i - 1] == 0 ? "[" : "";
    text += tokenizer.bytes(tokens[i]);
    text += mask[i] == 1 && (i + 1 == mask.size() || mask[i + 1] == 0) ? "]" : "";
  }
  return text;
}

TEST_CASE("a template without tools gets them in its system prompt") {
  const RenderOptions options{.tools = tools_from_json(OrderedJson::parse(R"([
      {"type": "function", "function": {"name": "f", "description": "Finds.", "parameters": {
         "type": "object", "required": ["z"], "properties": {
           "z": {"type": "string"}, "a": {"type": "integer", "description": "Age"},
           "m": {"enum": [1, 2.5]}}}}},
      {"name": "now"},
      {"name": "g", "parameters": {"oneOf": []}}])"))};
  const auto messages = messages_from_json(OrderedJson::parse(R"([
      {"role": "system", "content": "S"}, {"role": "user", "content": "Q"},
      {"role": "assistant", "content": null, "tool_calls": [
        {"function": {"name": "f", "arguments": "{\"z\":\"é\",\"a\":1e15}"}}, {"name": "now"}]},
      {"role": "tool", "content": "1"}, {"role": "tool", "content": "2"},
      {"role": "assistant", "content": "A"}, {"role": "user", "content": "Thanks"}])"));
  CHECK(bracketed("smollm2", messages, options) == R"(<|im_start|>system
S

Tools:
f(z: string, a?: integer (Age), m?: {"enum": [1, 2.5]}): Finds.
now()
g({"oneOf": []})
Call with <tool_call>{"name": ..., "arguments": {...}}</tool_call><|im_end|>
<|im_start|>user
Q<|im_end|>
<|im_start|>assistant
[<tool_call>
{"name": "f", "arguments": {"z": "é", "a": 1000000000000000.0}}
</tool_call>
<tool_call>
{"name": "now", "arguments": {}}
</tool_call><|im_end|>]
<|im_start|>user
<tool_response>
1
</tool_response>
<tool_response>
2
</tool_response><|im_end|>
<|im_start|>assistant
[A<|im_end|>])");
}

TEST_CASE("a masked conversation keeps its thinking, and trains none of the generation prompt") {
  const std::vector<Message> messages = {
      {"user", "Q"}, {"assistant", "A", "T"}, {"user", "R"}, {"assistant", "B"}};
  const auto laid_out = [](const std::string& first, const std::string& second) {
    return "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n" + first +
           "A<|im_end|>]\n<|im_start|>user\nR<|im_end|>\n<|im_start|>assistant\n" + second +
           "B<|im_end|>]";
  };
  CHECK(bracketed("qwen3", messages) ==
        laid_out("[<think>\nT\n</think>\n\n", "[<think>\n\n</think>\n\n"));
  CHECK(bracketed("qwen3-thinking", messages) ==
        laid_out("<think>\n[T\n</think>\n\n", "<think>\n[\n</think>\n\n"));
  CHECK(bracketed("qwen3", messages, {.enable_thinking = false}) ==
        laid_out("<think>\n\n</think>\n\n[", "<think>\n\n</think>\n\n["));
  CHECK_THAT(error_of([] { bracketed("chatml", {{"user", "Q"}}); }), contains("an assistant"));
}

TEST_CASE("a reply that opens with a newline is not merged into the generation prompt") {
  CHECK_THAT(bracketed("chatml", {{"user", "Q"}, {"assistant", "\n"}}),
             contains("assistant\n[\n<|im_end|>]"));
}

TEST_CASE("Llama's end of message ends a turn too") {
  Json file = tiny_file();
  add_token(file, "<|eom_id|>", {{"special", true}});
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  const auto after = [&](Token last) {
    const auto tokens = ChatRenderer(tokenizer, "llama3.1").render_after(last, {{"tool", "a\"b"}});
    return tokenizer.decode(view(tokens));
  };
  const std::string rest =
      "<|start_header_id|>ipython<|end_header_id|>\n\n\"a\\\"b\"<|eot_id|>"
      "<|start_header_id|>assistant<|end_header_id|>\n\n";
  CHECK(after(tokenizer.size() - 1) == rest);
  CHECK(after('x') == "<|eot_id|>" + rest);
}

TEST_CASE("tool calls are read from a reply") {
  // Each call is shown as name and arguments, or as "!" if it is malformed. Thinking is in
  // parentheses.
  const auto [name, reply, expected] = GENERATE(table<std::string, std::string, std::string>({
      {"chatml", "Plain {}", "Plain {}"},
      {"chatml",
       "So\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"z\": 1, \"a\": 2}}\n</tool_call>",
       R"(So|f{"z":1,"a":2})"},
      {"chatml", R"(<tool_call>{"name": "f"}</tool_call><tool_call>{"name": "g"})", "|f{}|g{}"},
      {"chatml", R"(<tool_call>{"name": "f", "arguments": {"a": "\"</tool_call>"}}</tool_call>.)",
       R"(.|f{"a":"\"</tool_call>"})"},
      {"chatml", R"(<tool_call>{"na</tool_call><tool_call>{"name": "g"}</tool_call>)", "|!|g{}"},
      {"chatml", R"(<tool_call>{"name": "f", "arguments": [1]}</tool_call>)", "|!"},
      {"chatml", R"(<tool_call>[]</tool_call><tool_call>{"name": 1}</tool_call><tool_call>"\)",
       "|!|!|!"},
      {"qwen3", R"(<think><tool_call></think><tool_call>{"name": "f"})", "(<tool_call>)|f{}"},
      {"qwen3-thinking", R"(<tool_call>{"name": "f"})", R"x((<tool_call>{"name": "f"}))x"},
      {"llama3.1", R"( {"name": "f", "parameters": {"a": 1}})", R"(|f{"a":1})"},
      {"llama3.1", R"({"name": "f", "parameters": {"a":)", "|!"},
      {"llama3.1", R"({"name": "Ann"})", R"({"name": "Ann"})"},
  }));
  const Message message = tiny_renderer(name).parse_reply(reply);
  std::string found = message.reasoning_content ? concat('(', *message.reasoning_content, ')') : "";
  found += message.content;
  for (const ToolCall& call : message.tool_calls) {
    found += call.error.empty() ? "|" + call.name + call.arguments.dump() : "|!";
  }
  CHECK(found == expected);
}

TEST_CASE("tool use that cannot be rendered is refused") {
  const ChatRenderer llama = tiny_renderer("llama3.2");
  const auto error = [&](const Message& message, const RenderOptions& options = {}) {
    return error_of([&] { llama.render({message}, options); });
  };
  CHECK_THAT(error({.role = "assistant", .tool_calls = {{"f"}, {"g"}}}), contains("one at a time"));
  CHECK_THAT(error({.role = "user", .tool_calls = {{"f"}}}), contains("not the assistant's"));
  CHECK_THAT(error({"system", "S"}, {.tools = {{"f"}}}), contains("first user message"));
  CHECK_THAT(error_of([&] {
               llama.render_after(0, {{"assistant", "A"}});
             }),
             contains("only the model"));
  CHECK_THAT(error_of([] { tools_from_json(OrderedJson::parse(R"([{"name": "f"}, 3])")); }),
             contains("tool 2 needs a string 'name'"));
}

TEST_CASE("a reply under way is settled up to what may yet become a stop, a call or a character") {
  CHECK(settled_length("ab\xEF\xBF\xBD") == 2);
  CHECK(settled_length("one tw", {.stop_strings = {"two"}}) == 4);
  CHECK(settled_length("Sure.\n<tool") == 11);
  CHECK(settled_length("Sure.\n<tool", {.tool_calls = true}) == 5);
  CHECK(settled_length(" {\"name", {.tool_calls = true}) == 0);
}

}  // namespace cohort::test
