// Shows how replies are read to test_replies.py.
// Usage: peer-replies FOLDER, with a JSON line for each reply on its input, and on its output.
#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "cohort/text/folder.hpp"
#include "cohort/text/streaming.hpp"
#include "peers/answers.hpp"

namespace {

using cohort::OrderedJson;
using cohort::Token;

OrderedJson answer(const cohort::ChatRenderer& chat, const cohort::Tokenizer& tokenizer,
                   const OrderedJson& request) {
  const cohort::RenderOptions options{.tools = cohort::tools_from_json(request.at("tools")),
                                      .kwargs = request.value("kwargs", OrderedJson())};
  if (request.contains("message")) {
    const auto given = cohort::messages_from_json(OrderedJson::array({request.at("message")}));
    return cohort::messages_to_json(
        {chat.parse_reply(chat.reply_text(given[0], options), options)})[0];
  }
  const std::vector<Token> prompt = tokenizer.encode(request.at("prompt").get<std::string>());
  std::vector<Token> reply = tokenizer.encode(request.at("reply").get<std::string>());
  const auto end = std::ranges::find_first_of(reply, chat.end_tokens());  // as a sampler stops
  reply.erase(end == reply.end() ? end : end + 1, reply.end());
  const cohort::ReplyReader reader(request.contains("syntax")
                                       ? cohort::ReplySyntax(cohort::Json(request.at("syntax")))
                                       : chat.reply_syntax(options),
                                   tokenizer, cohort::view(prompt), {.tools = options.tools});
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
    const cohort::ChatRenderer chat = cohort::load_chat_renderer(argv[1], tokenizer);
    for (std::string line; std::getline(std::cin, line);) {
      cohort::test::print_answer([&] { return answer(chat, tokenizer, OrderedJson::parse(line)); });
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
