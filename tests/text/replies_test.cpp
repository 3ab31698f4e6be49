// Each built-in syntax of replies, read whole and as a stream, and response templates.
#include "cohort/core/random.hpp"
#include "cohort/text/replies/built_in.hpp"
#include "cohort/text/streaming.hpp"
#include "support/catch.hpp"
#include "text/tiny_tokenizer.hpp"

namespace cohort::test {

/// Most families' marks are special tokens.
const Tokenizer& marks_tokenizer() {
  static const Tokenizer kTokenizer = [] {
    Json file = tiny_file();
    for (const char* text : {"[THINK]",
                             "[/THINK]",
                             "[TOOL_CALLS]",
                             "[ARGS]",
                             "<|python_tag|>",
                             "<|tool_call|>",
                             "<|/tool_call|>",
                             "<|tool_call_start|>",
                             "<|tool_call_end|>",
                             "<|channel>",
                             "<channel|>",
                             "<|tool_call>",
                             "<tool_call|>",
                             "<|\"|>",
                             "<|turn>",
                             "<|channel|>",
                             "<|message|>",
                             "<|start|>",
                             "<|end|>",
                             "<|call|>",
                             "<pad>"}) {
      add_token(file, text, {{"special", true}});
    }
    return Tokenizer::from_json(file);
  }();
  return kTokenizer;
}

struct SyntaxCase {
  std::string thinking;  // of "T"
  std::string content;   // "C"
  std::string call;      // the sample's
  std::string broken;
};

std::vector<SyntaxCase> syntax_cases() {
  const std::string arguments = R"({"word": "a b", "count": 2})";
  const std::string json = concat(R"({"name": "look_up", "arguments": )", arguments, "}");
  const std::string think = "<think>\nT\n</think>\n\n";
  return {
      {think, "C", concat("\n<tool_call>\n", json, "\n</tool_call>"), "<tool_call>{</tool_call>"},
      {"", "", concat("<|python_tag|>", json), R"({"name": "f", "parameters": {)"},
      {"[THINK]T[/THINK]", "C", concat("[TOOL_CALLS] [", json, "]"), "[TOOL_CALLS] []"},
      {"[THINK]T[/THINK]", "C", concat("[TOOL_CALLS]look_up[ARGS]", arguments), "[TOOL_CALLS]{}"},
      {think, "C", concat("<|tool_call|>[", json, "]<|/tool_call|>"), "<|tool_call|>[1]"},
      {think, "C", R"(<function_calls>look_up(word="a b", count=2)</function_calls>)",
       "<function_calls>f(1)</function_calls>"},
      {think, "C", "<|tool_call_start|>[look_up(word='a b', count=2)]<|tool_call_end|>",
       "<|tool_call_start|>[f(a='b)]<|tool_call_end|>"},
      {"<|channel>thought\nT\n<channel|>", "C",
       R"(<|tool_call>call:look_up{count:2,word:<|"|>a b<|"|>}<tool_call|>)",
       "<|tool_call>{}<tool_call|>"},
      {think, "C",
       "\n\n<tool_call>\n<function=look_up>\n<parameter=word>\na b\n</parameter>\n"
       "<parameter=count>\n2\n</parameter>\n</function>\n</tool_call>",
       "<tool_call><function=f><parameter=a>1</function></tool_call>"},
      {"<|channel|>analysis<|message|>T<|end|><|start|>assistant",
       "<|channel|>final<|message|>C<|end|><|start|>assistant",
       concat("<|channel|>commentary to=functions.look_up json<|message|>", arguments, "<|call|>"),
       " to=functions.f<|channel|>commentary json<|message|>{<|call|>"}};
}

ReplySyntax syntax_of_call(const std::string& call, const Json& own = {}) {
  return detail::choose_syntax(own, {{"", call + "<|im_end|>"}, {"", "Yes"}, "<think>"},
                               marks_tokenizer());
}

ReplyReader reader_of(const ReplySyntax& syntax, const std::string& prompt = "",
                      const std::optional<Message>& prefix = {}) {
  const std::vector<Token> tokens = marks_tokenizer().encode(prompt);
  return {syntax, marks_tokenizer(), view(tokens), {detail::sample_tools(), prefix}};
}

/// "thinking|content|call|call", with "!" for a malformed call.
std::string summary_of(const Message& message) {
  std::string text = concat(message.reasoning_content.value_or(""), '|', message.content);
  for (const ToolCall& call : message.tool_calls) {
    text += call.error.empty() ? concat('|', call.name, Json(call.arguments).dump()) : "|!";
  }
  return text;
}

std::string read_as(const ReplyReader& reader, const std::string& reply) {
  const std::vector<Token> tokens = marks_tokenizer().encode(reply + "<|im_end|>");
  return summary_of(reader.message(view(tokens)));
}

TEST_CASE("a family's syntax is found from a call, and reads thinking, text and calls") {
  const SyntaxCase family = GENERATE(from_range(syntax_cases()));
  CAPTURE(family.call);
  const ReplyReader reader = reader_of(syntax_of_call(family.call));
  const std::string start = family.thinking + family.content;
  const std::string said = family.thinking.empty() ? "|" : "T|C";
  CHECK(read_as(reader, start + family.call) == said + R"(|look_up{"count":2,"word":"a b"})");
  CHECK(read_as(reader, start + family.broken) == said + "|!");
  if (!family.thinking.empty()) {
    std::string inside = family.thinking;
    inside.insert(inside.find_last_of('T', inside.find("[/")), family.call);
    const std::vector<Token> tokens = marks_tokenizer().encode(inside);
    CHECK(reader.message(view(tokens)).tool_calls.empty());
  }
}

TEST_CASE("a reward sees any family's thinking between think tags") {
  const auto seen = [](const ReplyReader& reader, const std::string& reply) {
    const std::vector<Token> tokens = marks_tokenizer().encode(reply + "<|im_end|>");
    const TurnText turn = reader.text(view(tokens));
    CHECK(turn.owners.size() == turn.text.size());
    CHECK(std::ranges::is_sorted(turn.owners));
    return turn.text;
  };
  const std::vector<SyntaxCase> all = syntax_cases();
  const ReplySyntax gemma = syntax_of_call(all[7].call);
  CHECK(seen(reader_of(gemma), all[7].thinking + "4<pad>2") == "<think>T\n</think>42");
  CHECK(seen(reader_of(gemma), "<|channel>thought\n42") == "<think>42");
  CHECK(seen(reader_of(gemma, "<|turn>model\n<|channel>thought\n"), "T<channel|>C") ==
        "<think>T</think>C");
  CHECK(seen(reader_of(gemma, "<|turn>model\n<|channel>thought\n<channel|>"), "C") == "C");
  CHECK(seen(reader_of(syntax_of_call(all[3].call)), all[3].thinking + all[3].call) ==
        "<think>T</think>" + all[3].call);
  CHECK(seen(reader_of(syntax_of_call(all[9].call)), all[9].thinking + all[9].content) ==
        "<think>T</think>C");
}

TEST_CASE("a closing mark inside an argument does not end its call") {
  const std::vector<SyntaxCase> all = syntax_cases();
  CHECK(read_as(reader_of(syntax_of_call(all[5].call)),
                "<function_calls>f(a=\"</function_calls>\")\ng(b=[None, {'c': True}])") ==
        R"(||f{"a":"</function_calls>"}|g{"b":[null,{"c":true}]})");
  CHECK(read_as(reader_of(syntax_of_call(all[3].call)),
                R"([TOOL_CALLS]f[ARGS]{"a": "[TOOL_CALLS]"}[TOOL_CALLS]g[ARGS]{})") ==
        R"(||f{"a":"[TOOL_CALLS]"}|g{})");
}

/// What a client has at the end, if the tokens arrive `step` at a time.
Message streamed(const ReplyReader& reader, const std::vector<Token>& tokens, Index step,
                 const ReplyStreamOptions& options = {}) {
  ReplyStream stream(reader, options);
  Message sum{.role = "assistant"};
  for (Index count = step;; count += step) {
    const bool finished = count >= std::ssize(tokens);
    const Message news =
        stream.next(view(tokens).slice(0, std::min(count, std::ssize(tokens))), finished);
    sum.content += news.content;
    if (news.reasoning_content) {
      sum.reasoning_content = sum.reasoning_content.value_or("") + *news.reasoning_content;
    }
    sum.tool_calls.insert(sum.tool_calls.end(), news.tool_calls.begin(), news.tool_calls.end());
    if (finished) {
      return sum;
    }
  }
}

/// One that strips its text, ends it with a mark, and looks ahead for the end of its thinking.
Json stripping_template() {
  return Json::parse(R"json({"start_anchor": "bot:", "fields": {
    "reasoning_content": {"open_pattern": "(?=.*?</think>)", "close_pattern": "</think>\\s*"},
    "content": {"close_pattern": "\\s*<\\|im_end\\|>\\s*|$"}}})json");
}

TEST_CASE("what is streamed adds up to the whole reply, in every syntax") {
  const SyntaxCase family = GENERATE(from_range(syntax_cases()));
  const ReplySyntax syntax = syntax_of_call(family.call, GENERATE(Json(), stripping_template()));
  const std::vector<std::string> pieces = {
      family.thinking, family.content, family.call, family.broken, " ",         "\n", "é",
      "</think>",      "<pad>",        "{",         "b",           "<|im_end|>"};
  for (Index seed = 0; seed < 24; ++seed) {
    const RandomStream random = RandomStream(seed).fork(family.call.size());
    std::string text;
    for (Index i = 0; i < 5; ++i) {
      const std::string& piece = pieces[random.below(std::ssize(pieces), i)];
      const bool cut = piece.size() > 2 && random.below(4, 10 + i) == 0;
      text += cut ? piece.substr(0, random.below(std::ssize(piece), 20 + i)) : piece;
    }
    CAPTURE(text, seed);
    const bool opened = seed % 3 == 0 && family.thinking.starts_with("<think>");
    const ReplyReader reader = reader_of(syntax, opened ? "bot:<think>\n" : "bot:");
    const std::vector<Token> tokens = marks_tokenizer().encode(text);
    const ReplyStreamOptions options{seed % 4 == 1 ? std::vector<std::string>{"\né", "b "}
                                                   : std::vector<std::string>{}};
    const Message at_once = streamed(reader, tokens, std::ssize(tokens), options);
    CHECK(summary_of(streamed(reader, tokens, 1 + seed % 2, options)) == summary_of(at_once));
    const std::string whole = summary_of(reader.message(view(tokens)));
    if (options.stop_strings.empty() && whole.find("|!") == whole.npos) {
      CHECK(summary_of(at_once) == whole);
    }
  }
}

TEST_CASE("a stream gives text early, broken calls as text, and nothing of the prompt") {
  const ReplySyntax hermes = syntax_of_call(syntax_cases()[0].call);
  const auto given = [](const ReplyReader& reader, const std::string& reply, bool finished) {
    const std::vector<Token> tokens = marks_tokenizer().encode(reply);
    return summary_of(ReplyStream(reader).next(view(tokens), finished));
  };
  CHECK(given(reader_of(hermes), "<think>a b </th", false) == "a b|");
  CHECK(given(reader_of(hermes), "<think>a</think>So\n<tool", false) == "a|So");
  CHECK(given(reader_of(hermes), "So\n<tool_call>{<|im_end|>", true) == "|So\n<tool_call>{");
  const Message begun{.role = "assistant", .content = "So", .prefix = true};
  CHECK(given(reader_of(hermes, "<think>\nSo", begun), " a</think>b", true) == " a|b");
  CHECK(given(reader_of(hermes, "So", begun), " a", true) == "| a");
}

TEST_CASE("a model's own response template is used, with built-in calls if it has none") {
  const ReplySyntax joined = syntax_of_call(syntax_cases()[0].call, stripping_template());
  CHECK(read_as(reader_of(joined), R"(T</think> C <tool_call>{"name": "f"})") == "T|C|f{}");
  const Json other = Json::parse(detail::kReplySyntaxes).at("gpt-oss");
  CHECK(read_as(reader_of(syntax_of_call(syntax_cases()[0].call, other)), "C") == "|C");
  CHECK_FALSE(syntax_of_call("look_up: a b").reads_calls());

  const ReplySyntax lines(Json::parse(R"json({"fields": {"tool_calls": {
    "open_pattern": "@(?P<tool>\\w+)\\n", "close": ["@@", "@"], "content": "kv-lines",
    "transform": {"function": {"name": "{tool}", "arguments": "{content}"}}}}})json"));
  CHECK(read_as(reader_of(lines), "a@look_up\nword: 1\ncount: 1.0\n@@b") ==
        R"(|ab|look_up{"count":1,"word":"1"})");
}

TEST_CASE("a response template that we cannot follow is refused by name") {
  const auto [fields, cause] = GENERATE(table<std::string, std::string>({
      {R"({"content": {"closer": "a"}})", "\"closer\" is not supported"},
      {R"({"citations": {"open": "a"}})", "\"citations\" has no place"},
      {R"({"tool_calls": {"open": "a", "content": "yaml"}})", "\"yaml\" is not supported"},
      {R"({"content": {"content_args": {"trim": true}}})", "\"trim\" is not supported"},
      {R"({"content": {"close_pattern": "("}})", "'close_pattern' is wrong"},
      {R"({"content": {"close_pattern": "\\C"}})", "cannot hold"},
      {R"({"content": {"close": "a", "close_pattern": "a"}})", "either"},
      {R"({"thinking": {"close": "a"}})", "needs 'open'"},
      {R"({"tool_calls": {"open": "a", "transform": "f{name}"}})", "mixes"},
  }));
  const Json settings{{"fields", Json::parse(fields)}};
  CHECK_THAT(error_of([&] { ReplySyntax{settings}.reads_calls(); }), contains(cause));
}

TEST_CASE("a pattern cannot make reading take long, and no built-in one is slow on any reply") {
  const ReplySyntax slow(Json::parse(R"({"fields": {"thinking": {"open_pattern": "(a+)+[bc]"}}})"));
  CHECK_THAT(error_of([&] { read_as(reader_of(slow), std::string(64, 'a')); }),
             contains("too many steps"));
  const SyntaxCase family = GENERATE(from_range(syntax_cases()));
  const ReplySyntax syntax = syntax_of_call(family.call);
  for (const std::string& piece : {std::string("\n"), family.broken.substr(0, 36)}) {
    std::string text;
    while (text.size() < 8000) {
      text += piece;
    }
    CHECK_NOTHROW(syntax.regions(text));
  }
}

}  // namespace cohort::test
