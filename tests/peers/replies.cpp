// Shows how replies are read to test_replies.py.
// Usage: peer-replies FOLDER, with a JSON line for each reply on its input, and on its output.
#include <iostream>
#include <string>
#include <vector>

#include "cohort/text/folder.hpp"
#include "cohort/text/streaming.hpp"

namespace {

using cohort::OrderedJson;
using cohort::Token;

OrderedJson answer(const cohort::Tokenizer& tokenizer, const OrderedJson& request) {
  const cohort::ReplySyntax syntax(cohort::Json(request.at("response_template")));
  const std::vector<Token> prompt = tokenizer.encode(request.at("prompt").get<std::string>());
  const std::vector<Token> reply = tokenizer.encode(request.at("reply").get<std::string>());
  const cohort::ReplyReader reader(syntax, tokenizer, cohort::view(prompt),
                                   {.tools = cohort::tools_from_json(request.at("tools"))});
  const cohort::Message whole = reader.message(cohort::view(reply));

  cohort::ReplyStream stream(reader);
  std::string thinking;
  std::string content;
  for (cohort::Index count = 1; count <= std::ssize(reply); ++count) {
    const auto news = stream.next(cohort::view(reply).slice(0, count), count == std::ssize(reply));
    thinking += news.reasoning_content.value_or("");
    content += news.content;
  }
  OrderedJson message = cohort::messages_to_json({whole})[0];
  message["streamed"] = OrderedJson::array({thinking, content});
  return message;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    cohort::require(argc == 2, "usage: peer-replies FOLDER");
    const cohort::Tokenizer tokenizer = cohort::load_tokenizer(argv[1]);
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << answer(tokenizer, OrderedJson::parse(line)) << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
