#include "cohort/text/model_text.hpp"

#include "support/catch.hpp"
#include "text/tiny_folder.hpp"

namespace cohort::test {

TEST_CASE("every renderer is known again by the template that it writes") {
  const Scratch scratch;
  const Tokenizer tokenizer = Tokenizer::from_json(tiny_file_with_ends());
  for (const std::string_view name : renderer_names()) {
    const ChatRenderer written = ChatRenderer(tokenizer, name).ending_replies_with(kEndOfText);
    scratch.write("chat_template.jinja", written.chat_template());
    const ChatRenderer read = load_chat_renderer(scratch.path(), tokenizer);
    CHECK(read.chat_template() == written.chat_template());
    CHECK(read.end_of_turn() == kEndOfText);
    CHECK(read.name() == name);

    // Once edited, it is a template like any other, and runs as it does in other programs.
    scratch.write("chat_template.jinja", written.chat_template() + "{# edited #}");
    const ChatRenderer edited = load_chat_renderer(scratch.path(), tokenizer);
    const std::vector<Message> messages = {{"user", "Q"}, {"assistant", "A"}, {"user", "R"}};
    CHECK(edited.render(messages) == written.render(messages));
    CHECK(edited.end_of_turn() == kEndOfText);
  }
}

TEST_CASE("a turn ends with the template's token, or with one that the model knows") {
  const Scratch scratch;
  const auto base = write_text_folder(scratch, "base");
  const auto tuned = write_text_folder(scratch, "tuned", "chatml");
  const auto end = [](const std::filesystem::path& folder, EndOfTurn choice) {
    return ModelText(folder, {.renderer = "chatml", .end_of_turn = choice})
        .renderer()
        .end_of_turn();
  };
  CHECK(end(base, EndOfTurn::as_template) == kImEnd);
  CHECK(end(base, EndOfTurn::known) == kEndOfText);
  CHECK(end(base, EndOfTurn::end_of_text) == kEndOfText);
  CHECK(end(tuned, EndOfTurn::known) == kImEnd);

  CHECK(ModelText(base).end_tokens() == std::vector{kEndOfText});
  CHECK(ModelText(base, {.renderer = "chatml"}).end_tokens() == std::vector{kEndOfText, kImEnd});
  CHECK_THAT(error_of([&] { ModelText(base).renderer(); }), contains("no chat template"));
}

TEST_CASE("an adapter and its merged model keep the template and the end that trained them") {
  const Scratch scratch;
  const auto base = write_text_folder(scratch, "base");
  const auto [choice, end] = GENERATE(
      table<EndOfTurn, Token>({{EndOfTurn::known, kEndOfText}, {EndOfTurn::as_template, kImEnd}}));
  ModelText(base, {"qwen3", "", choice}).save_with_adapter(scratch / "adapter");
  CHECK(read_file(scratch / "adapter/tokenizer.json") == read_file(base / "tokenizer.json"));
  CHECK(
      load_chat_renderer(scratch / "adapter", load_tokenizer(scratch / "adapter")).end_of_turn() ==
      end);

  CHECK(ModelText(base, {.adapter = scratch / "adapter"}).end_tokens() ==
        std::vector{kEndOfText, kImEnd});
  ModelText(base, {.adapter = scratch / "adapter"}).save_with_model(scratch / "merged");
  for (ModelText text :
       {ModelText(base, {.adapter = scratch / "adapter"}),
        ModelText(base, {"qwen3", scratch / "adapter"}), ModelText(scratch / "merged")}) {
    CHECK(text.renderer().name() == "qwen3");
    CHECK(text.renderer().end_of_turn() == end);
  }
  CHECK(ModelText(scratch / "merged").end_of_text() == end);
}

TEST_CASE("an adapter's own template and tokenizer win over the model's") {
  const Scratch scratch;
  const auto model = write_text_folder(scratch, "model", "smollm2");
  const auto adapter = write_text_folder(scratch, "adapter", "chatml");
  Json file = tiny_file_with_ends();
  add_token(file, "<new>", {{"special", true}});
  scratch.write("adapter/tokenizer.json", file.dump());

  ModelText(model, {.adapter = adapter}).save_with_adapter(scratch / "next");
  ModelText(model, {.adapter = adapter}).save_with_model(scratch / "merged");
  for (ModelText text :
       {ModelText(model, {.adapter = adapter}), ModelText(model, {.adapter = scratch / "next"}),
        ModelText(scratch / "merged")}) {
    CHECK(text.renderer().name() == "chatml");
    CHECK(text.tokenizer().find("<new>").has_value());
  }
  CHECK(ModelText(model, {"qwen2", adapter}).renderer().name() == "qwen2");

  scratch.write("adapter/chat_template.jinja", "{% for %}");
  CHECK_THAT(error_of([&] { ModelText(model, {.adapter = adapter}).renderer(); }),
             contains("in adapter/chat_template.jinja, line 1: "));
}

TEST_CASE("a model's template for tools is used with them, and saved with the other") {
  const Scratch scratch;
  const auto model = write_text_folder(scratch, "model", "chatml");
  const std::string for_tools =
      "{{ tools[0].function.name }}:{{ messages[0].content }}{{ eos_token }}";
  if (GENERATE(false, true)) {
    scratch.write("model/additional_chat_templates/tool_use.jinja", for_tools);
  } else {
    const Json templates = {
        {{"name", "default"}, {"template", read_file(model / "chat_template.jinja")}},
        {{"name", "tool_use"}, {"template", for_tools}}};
    scratch.write("model/tokenizer_config.json",
                  Json{{"chat_template", templates}, {"eos_token", "<|im_end|>"}}.dump());
    std::filesystem::remove(model / "chat_template.jinja");
  }
  ModelText trained(model);
  trained.renderer();
  trained.save_with_adapter(scratch / "adapter");
  trained.save_with_model(scratch / "merged");
  const std::vector<Message> question = {{"user", "Q"}};
  const RenderOptions with_tools{.tools = {{"f"}}};
  const auto shown = [&](ModelText text, const RenderOptions& options) {
    const std::vector<Token> tokens = text.renderer().render(question, options);
    return text.tokenizer().decode(view(tokens));
  };
  for (const ModelText& text : {trained, ModelText(model, {.adapter = scratch / "adapter"}),
                                ModelText(scratch / "adapter"), ModelText(scratch / "merged")}) {
    CHECK(shown(text, {}).starts_with("<|im_start|>user\nQ"));
    CHECK(shown(text, with_tools) == "f:Q<|im_end|>");
  }
  CHECK(shown(ModelText(model, {"tool_use"}), with_tools) == "f:Q<|im_end|>");
  ModelText named(model, {"chatml"});
  CHECK_THAT(shown(named, with_tools), contains("Tools:\nf()"));
  named.save_with_adapter(scratch / "adapter");
  CHECK_FALSE(exists(scratch / "adapter" / kToolTemplateFile));
}

TEST_CASE(
    "a template comes from a file that is named, however it was saved, or from a processor's") {
  const Scratch scratch;
  const auto base = write_text_folder(scratch, "base");
  const std::string text =
      "{% for m in messages %}\r\n{{ m.content }}{{ eos_token }}{% endfor %}\r\n";
  const std::vector<Token> expected = {'Q', kEndOfText};
  std::string wide = "\xFF\xFE";
  for (const char letter : text) {
    wide += {letter, '\0'};
  }
  for (const std::string& bytes : {text, "\xEF\xBB\xBF" + text, wide}) {
    ModelText given(base, {.renderer = scratch.write("own.jinja", bytes).string()});
    given.save_with_adapter(scratch / "adapter");
    CHECK(given.renderer().render({{"user", "Q"}}) == expected);
    CHECK(ModelText(base, {.adapter = scratch / "adapter"}).renderer().render({{"user", "Q"}}) ==
          expected);
  }
  scratch.write("base/chat_template.json",
                Json{{"chat_template", "{{ bos_token }}" + text}}.dump());
  CHECK(ModelText(base).renderer().render({{"user", "Q"}}) ==
        std::vector<Token>{kBeginOfText, 'Q', kEndOfText});
}

TEST_CASE("an adapter that was trained on plain text does not take up the model's template") {
  const Scratch scratch;
  const auto base = write_text_folder(scratch, "base");
  const std::string chatml = ModelText(base, {"chatml"}).renderer().chat_template();
  scratch.write("base/tokenizer_config.json", Json{{"chat_template", chatml}}.dump());
  ModelText(base).save_with_adapter(scratch / "adapter");
  CHECK(ModelText(base, {.adapter = scratch / "adapter"}).end_tokens() == std::vector{kEndOfText});
}

TEST_CASE("tokenizers differ at the first id that means other bytes") {
  const Tokenizer ours = Tokenizer::from_json(tiny_file());
  const Tokenizer longer = Tokenizer::from_json(tiny_file_with_ends());
  CHECK_FALSE(ours.first_difference(longer).has_value());
  CHECK(longer.first_difference(ours) == kEndOfText);
  Json swapped = tiny_file();
  swapped["model"]["vocab"]["x"].swap(swapped["model"]["vocab"]["y"]);
  CHECK(ours.first_difference(Tokenizer::from_json(swapped)) == Token{'x'});
}

}  // namespace cohort::test
