// The real tokenizer of SmolLM2, against the ids that tests/reference/text.py recorded.
#include "cohort/io/hub.hpp"
#include "cohort/text/folder.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {

TEST_CASE("SmolLM2's tokenizer and chat template give transformers' ids") {
  const auto folder = fetch_model("HuggingFaceTB/SmolLM2-135M-Instruct", {.weights = false});
  const Tokenizer tokenizer = load_tokenizer(folder);
  const ChatRenderer renderer = load_chat_renderer(folder, tokenizer);
  const Json cases = read_json(COHORT_FIXTURES "/text.json");
  REQUIRE(cases.size() == 86);
  for (const Json& item : cases) {
    INFO(item.dump());
    const auto tokens = item.contains("text")
                            ? tokenizer.encode(item.at("text").get<std::string>())
                            : renderer.render(messages_from_json(item.at("messages")));
    CHECK(tokens == item.at("tokens").get<std::vector<Token>>());
  }

  // The same template, wherever and however a folder keeps it.
  const Scratch copy;
  const std::vector<Message> question{{"user", "Hello"}};
  const std::vector<Token> ours = ChatRenderer(tokenizer, "smollm2").render(question);
  const auto prompt = [&] { return load_chat_renderer(copy.path(), tokenizer).render(question); };
  const std::string text = read_json(folder / "tokenizer_config.json").at("chat_template");
  const Json named = {{{"name", "other"}, {"template", "x"}},
                      {{"name", "default"}, {"template", text}}};
  copy.write("tokenizer_config.json", Json{{"chat_template", named}}.dump());
  CHECK(prompt() == ours);
  std::string windows;
  for (const char letter : text + '\n') {
    windows += letter == '\n' ? "\r\n" : std::string(1, letter);
  }
  copy.write("chat_template.jinja", windows);
  CHECK(prompt() == ours);
  copy.write("chat_template.jinja", text + "Well,");
  const std::vector<Token> edited = prompt();
  CHECK(tokenizer.decode(view(edited)).ends_with("assistant\nWell,"));
}

}  // namespace cohort::test
