// An adapter's README.md, in the form that the Hugging Face hub reads.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/file.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

inline constexpr std::string_view kModelCardFile = "README.md";

struct ModelCard {
  struct Result {
    std::string name{};
    std::string first{};
    std::string last{};
  };

  std::string base{};      ///< a hub id, or a folder's name
  std::string revision{};  ///< the commit; it is empty for a folder
  std::string method{};    ///< such as "sft"
  Index steps = 0;
  std::vector<std::pair<std::string, std::string>> settings{};  ///< each value in YAML
  std::vector<Result> results{};
};

namespace detail {

inline constexpr std::string_view kCardMark =
    "<!-- Written by cohort. Remove this line to keep your own edits. -->";

/// One line, in which Markdown and HTML find no markup.
inline std::string escape_markdown(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    const bool special = std::string_view("\\`*_[]<>|&~$!#").find(letter) != std::string_view::npos;
    escaped += special ? concat('\\', letter) : std::string(1, letter);
  }
  return escaped;
}

}  // namespace detail

inline std::string model_card_text(const ModelCard& card) {
  const auto quoted = [](const std::string& text) {
    const std::string line = json_line(text);
    return line.substr(0, line.size() - 1);
  };
  const bool on_hub = !card.revision.empty();
  std::string text =
      concat("---\n", on_hub ? concat("base_model: ", quoted(card.base), '\n') : "",
             "library_name: peft\npipeline_tag: text-generation\ntags: [lora, cohort, ",
             quoted(card.method), "]\n---\n", detail::kCardMark, "\n\n# A LoRA adapter for ",
             detail::escape_markdown(card.base), "\n\nTrained with cohort, by ", card.steps,
             " steps of ", detail::escape_markdown(card.method),
             on_hub ? concat(" on the base's commit ", detail::escape_markdown(card.revision)) : "",
             ".\n");
  if (!card.results.empty()) {
    text += "\n## Results\n\n| | First | Last |\n|---|---|---|\n";
  }
  for (const auto& [name, first, last] : card.results) {
    text += concat("| ", detail::escape_markdown(name), " | ", detail::escape_markdown(first),
                   " | ", detail::escape_markdown(last), " |\n");
  }
  text += "\n## Settings\n\n```yaml\n";
  for (const auto& [key, value] : card.settings) {
    text += printable(concat(key, ": ", value)) + '\n';
  }
  return concat(text,
                "```\n\n## Use\n\nIn this folder:\n\n```python\n"
                "from peft import PeftModel\n"
                "from transformers import AutoModelForCausalLM\n\n"
                "base = AutoModelForCausalLM.from_pretrained(",
                quoted(card.base), on_hub ? ", revision=" + quoted(card.revision) : "",
                ")\nmodel = PeftModel.from_pretrained(base, \".\")\n```\n");
}

/// A README.md that someone else wrote, or has made their own, is left as it is.
inline void write_model_card(const std::filesystem::path& folder, std::string_view text) {
  const std::filesystem::path file = folder / kModelCardFile;
  if (!detail::is_there(file) || read_file(file).find(detail::kCardMark) != std::string::npos) {
    write_file_atomically(file, text);
  }
}

}  // namespace cohort
