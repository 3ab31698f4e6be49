#include <cohort/io/hub.hpp>
#include <cohort/text/folder.hpp>
#include <iostream>

int main() {
  const auto folder = cohort::fetch_model("HuggingFaceTB/SmolLM2-135M-Instruct", {.weights = false});
  const cohort::Tokenizer tokenizer = cohort::load_tokenizer(folder);
  const cohort::ChatRenderer chat = cohort::load_chat_renderer(folder, tokenizer);

  const auto prompt = chat.render({{.role = "user", .content = "What is 6 times 7?"}});
  std::cout << tokenizer.decode(cohort::view(prompt));
}
