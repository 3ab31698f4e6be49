// What a folder's tokenizer_config.json, and a known fault of some files, change about the steps.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "cohort/core/error.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/tokenizer/step_reader.hpp"

namespace cohort::detail {

/// tokenizer.json decides the steps, whatever `tokenizer_class` would build. It is edited only
/// where it is known to give other ids than its model was trained on.
class ConfiguredSteps {
 public:
  /// `what` names the configuration in errors.
  static void apply(const Json& config, const std::string& what, Json& file) {
    for (const char* key : {"split_special_tokens", "fast_tokenizer_files"}) {
      const Json* value = find_field(config, key, what);
      if (value != nullptr && *value != false) {
        fail(what, ": ", key, " = ", excerpt(*value), " is not supported");
      }
    }
    const auto kind = field<std::string>(config, "tokenizer_class", what, "");
    check_prefix_space(config, what, kind, file);
    // Gemma's models always saw the token. For these two classes, transformers 4 added it.
    const bool gemma = kind.starts_with("GemmaTokenizer");
    if ((gemma || kind.starts_with("LlamaTokenizer")) &&
        field<bool>(config, "add_bos_token", what, gemma)) {
      add_beginning(config.value("bos_token", Json(gemma ? "<bos>" : "<s>")), file);
    }
    if (field<bool>(config, "fix_mistral_regex", what, true)) {
      restore_tekken_pattern(file);
    }
  }

 private:
  static constexpr auto member = StepReader::member;

  /// Whether a stage has a step, at any depth, for which `holds`.
  template <class Holds>
  static bool any_step(const Json& stage, const Holds& holds) {
    return stage.is_structured() &&
           (holds(stage) || std::any_of(stage.begin(), stage.end(),
                                        [&](const Json& part) { return any_step(part, holds); }));
  }

  static bool adds_space(const Json& step) {
    const Json& type = member(step, "type");
    const Json& option = member(step, "add_prefix_space");
    return type == "Prepend" || (type == "ByteLevel" && option == true) ||
           (type == "Metaspace" && option != false && member(step, "prepend_scheme") != "never");
  }

  /// A model's own class builds its steps from this option. Where the file says otherwise, nothing
  /// tells which of the two the model was trained with.
  static void check_prefix_space(const Json& config, const std::string& what,
                                 const std::string& kind, const Json& file) {
    const Json& cutting = member(file, "pre_tokenizer");
    const bool byte_level =
        any_step(cutting, [](const Json& step) { return member(step, "type") == "ByteLevel"; });
    if (kind == "PreTrainedTokenizerFast" || kind == "TokenizersBackend" ||
        (kind.starts_with("LlamaTokenizer") && byte_level)) {
      return;  // transformers follows the file too.
    }
    const bool adds =
        any_step(cutting, adds_space) || any_step(member(file, "normalizer"), adds_space);
    require(field<bool>(config, "add_prefix_space", what, adds) == adds, what,
            ": add_prefix_space = ", !adds,
            " contradicts tokenizer.json; remove it to follow that file");
  }

  /// Opens texts with this token, unless the post-processor adds any.
  static void add_beginning(const Json& token, Json& file) {
    const Json& name = token.is_object() ? member(token, "content") : token;
    const Json& added = member(file, "added_tokens");
    const auto found = std::find_if(added.begin(), added.end(), [&](const Json& other) {
      return member(other, "content") == name;
    });
    const Json& processor = member(file, "post_processor");
    const auto adds_token = [](const Json& step) {
      const Json& type = member(step, "type");
      return step.contains("SpecialToken") || (type.is_string() && type != "Sequence" &&
                                               type != "ByteLevel" && type != "TemplateProcessing");
    };
    if (found == added.end() || any_step(processor, adds_token)) {
      return;
    }
    Json beginning = Json::parse(R"({"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "bos"}}, {"Sequence": {"id": "A"}}]})");
    beginning["special_tokens"]["bos"]["ids"].push_back(member(*found, "id"));
    file["post_processor"] = std::move(beginning);
  }

  /// Some of Mistral's files were converted from its Tekken tokenizer with GPT-4's pattern, which
  /// starts with English contractions, in the place of Tekken's.
  static void restore_tekken_pattern(Json& file) {
    constexpr const char* kTekkenPattern =
        R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
        R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
        R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
    // Tekken keeps 1,000 ids for special tokens, and then has the bytes in their own order.
    const Json& vocabulary = member(member(file, "model"), "vocab");
    const bool tekken = member(vocabulary, "[INST]") == 3 && member(vocabulary, "A") == 1000 + 'A';
    const Json::json_pointer place("/pre_tokenizer/pretokenizers/0/pattern/Regex");
    if (tekken && file.contains(place) && plain_text(file.at(place)).starts_with("(?i:'s|")) {
      file[place] = kTekkenPattern;
    }
  }
};

}  // namespace cohort::detail
