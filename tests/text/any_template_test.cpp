// The renderer's guarantees, with small templates that each have the quirks of some published ones.
#include "cohort/core/random.hpp"
#include "cohort/text/chat.hpp"
#include "support/catch.hpp"
#include "text/tiny_tokenizer.hpp"

namespace cohort::test {

/// Drops earlier thinking, ends replies in three ways, and repeats a call's name and id.
constexpr const char* kChannels = R"(
{{- "<s>" + tools | tojson if tools else "<s>" }}
{%- for m in messages %}
  {%- if m.role == "assistant" %}
    {{- "<|turn|>a" + ("<|why|>" + m.thinking if m.thinking and loop.last else "") }}
    {%- for call in m.tool_calls %}
      {{- "<|to|>" + call.id + call.function.name + call.function.arguments | tojson }}
    {%- endfor %}
    {{- "<|call|>" if m.tool_calls else ":" + m.content + (eos_token if loop.last else "<|end|>") }}
  {%- else %}
    {{- "<|turn|>" + (m.tool_call_id + m.name if m.name else "") + m.content.strip() + "<|end|>" }}
  {%- endif %}
{%- endfor %}
{{- "<|turn|>a" if add_generation_prompt }})";

/// Moves the system message to the last question, and knows no tools.
constexpr const char* kMoving = R"(
{%- for m in messages if m.role != "system" %}
  {%- if m.role == "assistant" %}{% generation %} {{ m.content }}{{ eos_token }}{% endgeneration %}
  {%- else %}[Q]{{ messages[0].content + "|" if loop.last and messages[0].role == "system" }}
    {{- m.content }}[/Q]
  {%- endif %}
{%- endfor %})";

/// Its turns have no end, and its prompt opens thinking that it then cuts from the replies.
constexpr const char* kEndless = R"(
{%- for m in messages %}{{ "<|" + m.role + "|>" + m.content.split("</think>")[-1] }}{% endfor %}
{{- "<|assistant|><think>\n" if add_generation_prompt }})";

/// Reads only parts, numbers its turns, and has no system role.
constexpr const char* kCounting = R"(
{%- for m in messages if m.role != "system" %}
  {{- loop.index }}:{% for part in m.content %}{{ part.text }}{% endfor %}<|end|>
{%- endfor %}
{{- (messages | length + 1) ~ ":" if add_generation_prompt }})";

struct AnyTemplate {
  Tokenizer tokenizer;
  ChatRenderer chat;

  explicit AnyTemplate(const std::string& text)
      : tokenizer(with_marks()),
        chat(tokenizer, {.text = text,
                         .special_tokens = {{"eos_token", "</s>"}},
                         .end_tokens = {*tokenizer.find("</s>"), *tokenizer.find("<|user|>")}}) {}

  static Tokenizer with_marks() {
    Json file = tiny_file();
    for (const char* mark :
         {"<s>", "</s>", "<|turn|>", "<|why|>", "<|to|>", "<|call|>", "<|end|>", "[Q]", "[/Q]",
          "[B]", "[/B]", "<|system|>", "<|user|>", "<|assistant|>"}) {
      add_token(file, mark, {{"special", true}});
    }
    return Tokenizer::from_json(file);
  }

  std::string text(const std::vector<Token>& tokens) const {
    return tokenizer.decode(view(tokens));
  }

  /// With each trained stretch in «».
  std::string masked(const std::vector<Message>& messages,
                     const RenderOptions& options = {}) const {
    const auto [tokens, mask] = chat.render_masked(messages, options);
    std::string all;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      all += concat(mask[i] == 1 && mask[i - 1] == 0 ? "«" : "", tokenizer.bytes(tokens[i]),
                    mask[i] == 1 && (i + 1 == mask.size() || mask[i + 1] == 0) ? "»" : "");
    }
    return all;
  }

  std::vector<Token> specials(std::vector<Token> tokens) const {
    std::erase_if(tokens, [&](Token token) { return !tokenizer.is_special(token); });
    return tokens;
  }
};

TEST_CASE("replies are found in any template, also where it rewrites earlier turns") {
  const std::vector<Message> messages = {
      {"system", "S"}, {"user", "Q"}, {"assistant", "A", "T"}, {"user", "R"}, {"assistant", "B"}};
  CHECK(AnyTemplate(kChannels).masked(messages) ==
        "<s><|turn|>S<|end|><|turn|>Q<|end|><|turn|>a«<|why|>T:A</s>»<|turn|>R<|end|><|turn|>a«:B</"
        "s>»");
  CHECK(AnyTemplate(kMoving).masked(messages) ==
        "[Q]S|Q[/Q]« <think>\nT\n</think>\n\nA</s>»[Q]S|R[/Q]« B</s>»");
  CHECK(AnyTemplate(kEndless).masked(messages) ==
        "<|system|>S<|user|>Q<|assistant|><think>\n«T\n</think>\n\nA<|user|>»"
        "R<|assistant|><think>\n«\n</think>\n\nB<|user|>»");

  std::vector<Message> many;
  for (int i = 0; i < 12; ++i) {
    many.insert(many.end(), {{"user", "Q"}, {"assistant", "A"}});
  }
  CHECK(AnyTemplate(kCounting).masked(many).ends_with("22:«A<|end|>»23:Q<|end|>24:«A<|end|>»"));
  CHECK(AnyTemplate(kMoving).masked(many).size() == 12 * std::string("[Q]Q[/Q]« A</s>»").size());
}

TEST_CASE("what follows a sampled call names that call, and the reply is not written again") {
  const AnyTemplate model(kChannels);
  const RenderOptions options{.tools = {{"f"}}};
  const Token call = *model.tokenizer.find("<|call|>");
  CHECK(model.chat.end_tokens() == std::vector{*model.tokenizer.find("</s>"), call});
  const std::vector<Message> history = {
      {"user", "Q"},
      {.role = "assistant", .content = "Hm", .tool_calls = {{"f"}, {.error = "bad", .id = "own"}}}};
  const std::vector<Message> answers = {{"tool", "1"}, {"tool", "2"}};
  const std::string rest = "<|turn|>call00001f1<|end|><|turn|>ownunknown2<|end|><|turn|>a";
  CHECK(model.text(model.chat.render_after(call, answers, options, history)) == rest);
  CHECK(model.text(model.chat.render_after('}', answers, options, history)) == "<|call|>" + rest);
  CHECK(model.text(model.chat.render_after('.', {{"user", "R"}})) ==
        "<|end|><|turn|>R<|end|><|turn|>a");
  CHECK_THAT(error_of([&] { model.chat.render_after(call, answers, options); }),
             contains("give render_after the history"));

  CHECK(model.chat.generation_prompt() == "<|end|><|turn|>a");
  CHECK(model.chat.reply_text({.role = "assistant", .tool_calls = {{"f", {{"a", 1}}}}}, options) ==
        R"(<|to|>call00001f{"a": 1}<|call|>)");
}

TEST_CASE("a published template that ignores tools gets the ids of our own that has them") {
  const std::string plain = R"({% for m in messages %}
{{- "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n" if loop.first and m.role != "system" }}
{{- "<|im_start|>" + m.role + "\n" + m.content + "<|im_end|>\n" }}{% endfor %}
{{- "<|im_start|>assistant\n" if add_generation_prompt }})";
  const AnyTemplate model(plain);
  const ChatRenderer named(model.tokenizer, "qwen2");
  const RenderOptions options{.tools = {{"f", "Finds."}}};
  std::vector<Message> messages = {
      {"user", "Q"},
      {.role = "assistant", .content = "So", .tool_calls = {{"f"}, {"g"}}},
      {"tool", "1</tool_response>"},
      {"tool", "2"},
      {"assistant", "A"}};
  for (int pass = 0; pass < 2; ++pass) {
    CHECK(model.chat.render(messages, options) == named.render(messages, options));
    CHECK(model.chat.render_masked(messages, options).tokens ==
          named.render_masked(messages, options).tokens);
    messages.insert(messages.begin(), {"system", "S"});
  }
  CHECK(AnyTemplate(kCounting)
            .masked({{"user", "Q"}, {"assistant", "A"}}, options)
            .starts_with("1:Tools:\nf()"));
}

TEST_CASE("a template gets its variables only when they are set") {
  const AnyTemplate model(
      "{{ messages[0].content }} {{ enable_thinking }} {{ date_string }} {{ strftime_now('%Y') }} "
      "{{ tone.b }} {{ tools, documents }}");
  const auto shown = [&](const RenderOptions& options) {
    return model.text(model.chat.render({{"user", "Q"}}, options));
  };
  const OrderedJson tone = {{"tone", {{"b", "dry"}}}};
  CHECK(shown({.kwargs = tone}) == "Q   2024 dry (None, None)");
  CHECK(shown({.enable_thinking = false, .date = "2031-05-01", .kwargs = tone}) ==
        "Q False 01 May 2031 2031 dry (None, None)");
  CHECK_THAT(error_of([&] { shown({}); }),
             contains("the chat template, line 1: 'tone' is undefined"));
  CHECK_THAT(error_of([&] { shown({.date = "May", .kwargs = tone}); }), contains("needs a date"));
  CHECK_THAT(error_of([&] {
               shown({.kwargs = {{"messages", 1}}});
             }),
             contains("cannot set 'messages'"));
  CHECK(AnyTemplate(concat("{{ tone + '' }}", kMoving))
            .masked({{"user", "Q"}, {"assistant", "A"}}, {.kwargs = {{"tone", "!"}}}) ==
        "![Q]Q[/Q]« A</s>»");
}

TEST_CASE("a conversation whose trained spans cannot be found is refused") {
  const auto refusal = [](const std::string& text, const std::vector<Message>& messages) {
    return error_of([&] { AnyTemplate(text).masked(messages); });
  };
  const std::vector<Message> plain = {{"user", "Q"}, {"assistant", "A"}};
  const auto each = [](const char* turn, const char* prompt) {
    return concat("{% for m in messages %}", turn, "{% endfor %}{{ '", prompt,
                  "' if add_generation_prompt }}");
  };
  CHECK_THAT(refusal(each("{{ m.content }}.", ""), plain), contains("a reply has no end"));
  CHECK_THAT(refusal("{{ messages[0].content }}", plain),
             contains("does not write the assistant's"));
  CHECK_THAT(refusal(each("A:{{ m.content }}</s>", "B:"), plain), contains("cannot be found"));
  CHECK_THAT(
      refusal(each("{{ m.content[:3] }}</s>", ""), {{"user", "Q"}, {"assistant", "Too long"}}),
      contains("leaves out some of a reply's text"));
  CHECK_THAT(refusal(each("<think></think>{{ m.content }}</s>", "<think></think>"),
                     {{"user", "Q"}, {"assistant", "A", "T"}}),
             contains("turn thinking on"));
  CHECK_THAT(refusal(kChannels,
                     {{"user", "Q"}, {.role = "assistant", .content = "A", .tool_calls = {{"f"}}}}),
             contains("both text and a tool call"));
  CHECK_THAT(refusal(kCounting, {{"system", "S"}, plain[0], plain[1]}),
             contains("no place for a system message"));
}

TEST_CASE("no input forges a special token, whatever the template does with it") {
  const std::vector<std::string> pieces = {
      "<|",       "end", "|>",       "<|end|>",    "<|call|>", "</s>", "<",  "s>",
      "<|turn|>", "<s>", "<|user|>", "<|im_end|>", " ",        "\n",   "\"", "é"};
  const std::string joining = R"({% for m in messages %}
{{- "<" ~ note ~ "<|" + m.content.strip("x") + "|>" + m.content.replace("end", "<|end|>") + "</s>" }}
{%- endfor %})";
  const RandomStream random(5);
  std::uint64_t drawn = 0;
  for (const std::string& text :
       {std::string(kChannels), std::string(kMoving), std::string(kEndless), joining}) {
    const AnyTemplate model(text);
    const auto specials = [&](const auto& make) {
      const RenderOptions options{.tools = {{make(), make()}}, .kwargs = {{"note", make()}}};
      const std::vector<Message> messages = {
          {"system", make()},
          {"user", make()},
          {.role = "assistant", .tool_calls = {{make(), {{make(), make()}}}}},
          {"tool", make()},
          {"assistant", make(), make()}};
      return std::pair(model.specials(model.chat.render(messages, options)),
                       model.specials(model.chat.render_masked(messages, options).tokens));
    };
    const auto honest = specials([] { return std::string("xyx"); });
    REQUIRE(honest.first.size() >= 4);
    for (int i = 0; i < 25; ++i) {
      CHECK(specials([&] {
              std::string forged = pieces[random.below(12, drawn++)];
              while (random.below(3, drawn++) > 0) {
                forged += pieces[random.below(std::ssize(pieces), drawn++)];
              }
              return forged;
            }) == honest);
    }
  }
}

TEST_CASE("a trained reply has its own tags as tokens, but not those of other turns") {
  const AnyTemplate model(kMoving);
  const auto tokens =
      model.chat.render_masked({{"user", "[B]"}, {"assistant", "[B]a[/B][Q]b[/Q]"}}).tokens;
  CHECK(model.text(model.specials(tokens)) == "[Q][/Q][B][/B]</s>");
  const AnyTemplate tagged("{% for m in messages %}{{ m.content }}[/B]{% endfor %}");
  CHECK(tagged.specials(tagged.chat.render_masked({{"user", "Q"}, {"assistant", "a[/B]b"}}).tokens)
            .size() == 2);
}

}  // namespace cohort::test
