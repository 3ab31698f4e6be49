// Renders templates for test_jinja.py.
// It reads {"templates": [source, ...], "variables": [object, ...], "date": text}, and writes a
// line for each template with each object: {"text": ...} or {"error": ...}.
#include <iostream>
#include <iterator>

#include "cohort/text/jinja/template.hpp"
#include "peers/answers.hpp"

int main() {
  namespace jinja = cohort::detail::jinja;
  using cohort::OrderedJson;
  try {
    const auto request = cohort::parse_json<OrderedJson>(
        std::string(std::istreambuf_iterator<char>(std::cin), {}), "the request");
    for (const OrderedJson& source : request.at("templates")) {
      std::optional<jinja::Template> parsed;
      for (const OrderedJson& variables : request.at("variables")) {
        cohort::test::print_answer([&] {
          if (!parsed) {
            parsed.emplace(source.get<std::string>(), "the template");
          }
          const jinja::Text text = parsed->render(*jinja::from_json(variables, 1).contents,
                                                  request.at("date").get<std::string>());
          return OrderedJson{{"text", text.bytes()}};
        });
      }
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}
