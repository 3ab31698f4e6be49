// Shows the tokenizer and chat renderer of a model folder to test_text.py.
// Usage: peer-text FOLDER REQUESTS.jsonl. It writes one JSON line for each request.
#include <iostream>
#include <vector>

#include "cohort/data/read.hpp"
#include "cohort/text/folder.hpp"

namespace {

using cohort::Json;
using cohort::Token;

Json answer(const char* folder, const cohort::Tokenizer& tokenizer, const Json& request) {
  if (request.contains("text")) {
    return tokenizer.encode(request.at("text").get<std::string>(),
                            {.add_special = request.value("add_special", false),
                             .special_as_text = request.value("special_as_text", false)});
  }
  if (request.contains("tokens")) {
    const auto tokens = request.at("tokens").get<std::vector<Token>>();
    return tokenizer.decode(cohort::view(tokens), {.skip_special = request.at("skip_special")});
  }
  if (request.contains("names")) {
    return cohort::renderer_names();
  }
  auto renderer = cohort::load_chat_renderer(request.value("folder", folder), tokenizer,
                                             request.value("renderer", ""));
  if (request.contains("reply_end")) {
    renderer = renderer.ending_replies_with(request.at("reply_end").get<Token>());
  }
  if (request.contains("template")) {
    return renderer.chat_template();
  }
  cohort::RenderOptions options{.add_generation_prompt = request.at("add_generation_prompt"),
                                .enable_thinking = request.at("enable_thinking").get<bool>(),
                                .date = request.at("date_string")};
  if (!request.contains("ordered")) {
    return renderer.render(cohort::messages_from_json(request.at("messages")), options);
  }
  // The messages and tools come as a text, since `request` has sorted its keys.
  const auto ordered = cohort::OrderedJson::parse(request.at("ordered").get<std::string>());
  const auto messages = cohort::messages_from_json(ordered.at("messages"));
  options.tools = cohort::tools_from_json(ordered.at("tools"));
  return request.value("masked", false) ? renderer.render_masked(messages, options).tokens
                                        : renderer.render(messages, options);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    cohort::require(argc == 3, "usage: peer-text FOLDER REQUESTS.jsonl");
    const cohort::Tokenizer tokenizer = cohort::load_tokenizer(argv[1]);
    for (const cohort::Row& row : cohort::read_rows(argv[2])) {
      std::cout << answer(argv[1], tokenizer, row.fields) << '\n';
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
