// Shows the chat renderer of a model folder to test_chat.py. Usage: peer-chat FOLDER.
// It reads a list of {"call", "messages", "tools", "kwargs"}, and writes a line for each.
#include <iostream>
#include <iterator>

#include "cohort/text/folder.hpp"
#include "peers/answers.hpp"

namespace {

using cohort::OrderedJson;

OrderedJson answer(const cohort::ChatRenderer& chat, const OrderedJson& request) {
  const auto messages = cohort::messages_from_json(request.at("messages"));
  const cohort::RenderOptions options{.tools = cohort::tools_from_json(request.at("tools")),
                                      .kwargs = request.at("kwargs")};
  if (request.at("call") == "render") {
    return {{"tokens", chat.render(messages, options)}};
  }
  if (request.at("call") == "render_after") {  // the last reply, which has ended by itself
    const auto rest =
        std::find_if(messages.rbegin(), messages.rend(), cohort::detail::is_reply).base();
    const auto before = chat.render_masked({messages.begin(), rest}, options).tokens;
    return {{"before", before},
            {"tokens", chat.render_after(before.back(), {rest, messages.end()}, options,
                                         {messages.begin(), rest})}};
  }
  const auto [tokens, mask] = chat.render_masked(messages, options);
  return {{"tokens", tokens}, {"mask", mask}, {"ends", chat.end_tokens()}};
}

}  // namespace

int main(int argc, char** argv) {
  try {
    cohort::require(argc == 2, "usage: peer-chat FOLDER");
    const auto chat = cohort::load_chat_renderer(argv[1], cohort::load_tokenizer(argv[1]));
    for (const OrderedJson& request : cohort::parse_json<OrderedJson>(
             std::string(std::istreambuf_iterator<char>(std::cin), {}), "the requests")) {
      cohort::test::print_answer([&] { return answer(chat, request); });
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
