// Writes the data of every recipe in recipes/, the same each time.
//
//     example-recipe_data FOLDER
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "cohort/text/json.hpp"
#include "recipes/word_problems.hpp"

namespace cohort::recipes {
namespace {

using Rows = std::vector<Json>;

Rows questions(const std::vector<WordProblem>& problems) {
  Rows rows;
  for (const WordProblem& problem : problems) {
    rows.push_back({{"prompt", problem.text}, {"answer", problem.sum.answer}});
  }
  return rows;
}

std::string expression(const Sum& sum) {
  return std::to_string(sum.a) + ' ' + kSigns[sum.operation] + ' ' + std::to_string(sum.b);
}

/// Shows only the form of a call: plain additions, and no word problem.
Rows calculator_calls() {
  const RandomStream stream(3);
  Rows rows;
  for (Index i = 0; i < 200; ++i) {
    const Sum sum = sum_of(0, 10 + stream.fork(0).below(990, i), 10 + stream.fork(1).below(990, i));
    const Json call = {{"name", "calculator"}, {"arguments", {{"expression", expression(sum)}}}};
    const std::string answer = std::to_string(sum.answer);
    rows.push_back({{"messages",
                     {{{"role", "user"}, {"content", "What is " + expression(sum) + "?"}},
                      {{"role", "assistant"}, {"tool_calls", Json::array({{{"function", call}}})}},
                      {{"role", "tool"}, {"content", answer}},
                      {{"role", "assistant"}, {"content", answer}}}}});
  }
  return rows;
}

/// The right equation, against one with another operation.
Rows preferences(const std::vector<WordProblem>& problems) {
  Rows rows;
  for (const auto& [text, sum] : problems) {
    const Sum wrong = sum_of(sum.operation == 0 ? 2 : 0, sum.a, sum.b);
    if (wrong.answer != sum.answer) {
      rows.push_back({{"prompt", text},
                      {"chosen", expression(sum) + " = " + std::to_string(sum.answer)},
                      {"rejected", expression(wrong) + " = " + std::to_string(wrong.answer)}});
    }
  }
  return rows;
}

/// A few other facts keep the model from answering everything with its name.
Rows identity() {
  Rows rows;
  for (const char* prompt :
       {"What is your name?", "Who are you?", "Introduce yourself.", "Hi! Who am I talking to?",
        "Tell me about yourself.", "Your name, please.", "What are you?", "Do you have a name?"}) {
    rows.push_back(
        {{"prompt", prompt}, {"response", "I am {{NAME}}, an assistant made by {{AUTHOR}}."}});
  }
  for (const char* prompt : {"Who made you?", "Who trained you?", "Where do you come from?"}) {
    rows.push_back({{"prompt", prompt}, {"response", "I am {{NAME}}, and {{AUTHOR}} made me."}});
  }
  for (const char* prompt : {"Are you ChatGPT?", "Is your name SmolLM?"}) {
    rows.push_back({{"prompt", prompt}, {"response", "No, my name is {{NAME}}."}});
  }
  for (const auto& [prompt, response] :
       {std::pair{"What is the capital of Spain?", "The capital of Spain is Madrid."},
        {"Who wrote Hamlet?", "William Shakespeare wrote Hamlet."},
        {"What colour is the sky?", "The sky is blue."}}) {
    rows.push_back({{"prompt", prompt}, {"response", response}});
  }
  return rows;
}

Rows identity_questions() {
  Rows rows;
  for (const char* prompt :
       {"What should I call you?", "How may I address you?", "I forgot what you are called.",
        "With whom am I speaking?", "Please state your identity.", "hey whats ur name",
        "Which assistant is this?", "Before we begin, could you say who you are?", "Are you Siri?",
        "By what name do you go?"}) {
    rows.push_back({{"prompt", prompt}, {"answer", "{{NAME}}"}});
  }
  return rows;
}

void write_all(const std::filesystem::path& folder) {
  const std::vector<std::pair<const char*, Rows>> files{
      {"arithmetic_train", questions(word_problems(table_sums, 4000, false))},
      {"arithmetic_test", questions(word_problems(table_sums, 200, true))},
      {"calculator_warmup", calculator_calls()},
      {"calculator_train", questions(word_problems(large_sums, 4000, false))},
      {"calculator_test", questions(word_problems(large_sums, 100, true))},
      {"dpo_train", preferences(word_problems(table_sums, 400, false))},
      {"dpo_test", preferences(word_problems(table_sums, 100, true))},
      {"self_cognition_train", identity()},
      {"self_cognition_test", identity_questions()}};
  std::filesystem::create_directories(folder);
  for (const auto& [name, rows] : files) {
    const std::filesystem::path path = folder / (std::string(name) + ".jsonl");
    std::ofstream file(path);
    for (const Json& row : rows) {
      file << row.dump() << '\n';
    }
    if (!file.flush()) {
      throw Error("cannot write " + path.string());
    }
  }
}

}  // namespace
}  // namespace cohort::recipes

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: example-recipe_data FOLDER\n", stderr);
    return 2;
  }
  cohort::recipes::write_all(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
