// Shows the tokenizer of a folder to test_tokenizer_*.py.
// Usage: peer-tokenizer FOLDER. It answers each JSON line of its input with another.
#include <iostream>
#include <vector>

#include "cohort/text/folder.hpp"

namespace {

using cohort::Json;
using cohort::Token;

Json run_case(const char* folder, const cohort::Tokenizer& tokenizer, const Json& request) {
  const auto flag = [&](const char* key) { return request.value(key, false); };
  if (request.contains("messages")) {
    const auto chat = cohort::load_chat_renderer(folder, tokenizer);
    const auto messages = cohort::messages_from_json(request.at("messages"));
    return flag("masked") ? chat.render_masked(messages).tokens : chat.render(messages);
  }
  if (request.contains("tokens")) {
    const auto tokens = request.at("tokens").get<std::vector<Token>>();
    return tokenizer.decode(cohort::view(tokens),
                            {.skip_special = flag("skip_special"), .continues = flag("continues")});
  }
  cohort::EncodeOptions options{.add_special = flag("add_special"),
                                .special_as_text = flag("special_as_text"),
                                .continues = flag("continues")};
  if (request.contains("after")) {
    options.after = request.at("after").get<Token>();
  }
  return tokenizer.encode(request.at("text").get<std::string>(), options);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    cohort::require(argc == 2, "usage: peer-tokenizer FOLDER");
    const cohort::Tokenizer tokenizer = cohort::load_tokenizer(argv[1]);
    for (std::string line; std::getline(std::cin, line);) {
      std::cout << run_case(argv[1], tokenizer, Json::parse(line)) << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
