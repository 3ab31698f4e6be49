// A model's tokenizer, chat templates and end tokens as GGUF metadata.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cohort/io/gguf/file.hpp"
#include "cohort/io/gguf/splitting.hpp"
#include "cohort/io/gguf/template.hpp"
#include "cohort/text/model_text.hpp"

namespace cohort::detail {

class GgufVocabulary {
 public:
  /// For a model with `size` ids. The templates and the end tokens are those of a merged folder.
  static void describe(ModelText& text, Index size, GgufPlan& plan) {
    require(text.has_tokenizer(), "GGUF: the model has no tokenizer.json, which llama.cpp needs");
    GgufVocabulary vocabulary(text, size, plan);
    vocabulary.read_tokens();
    vocabulary.add_merges();
    vocabulary.add_stripping();
    vocabulary.add("tokens", vocabulary.spellings_);
    vocabulary.add("token_type", vocabulary.kinds_);
    vocabulary.add_chat();
  }

 private:
  static constexpr auto member = StepReader::member;

  // The format's kinds of token. llama.cpp finds the added ones in a text before it cuts the rest,
  // and prints no control token.
  static constexpr int kNormal = 1;
  static constexpr int kControl = 3;
  static constexpr int kAdded = 4;
  static constexpr int kUnused = 5;
  static constexpr int kByte = 6;

  GgufVocabulary(ModelText& text, Index size, GgufPlan& plan)
      : text_(text),
        tokenizer_(text_.tokenizer()),
        file_(read_tokenizer_file(text_.tokenizer_folder())),
        splitting_(gguf_splitting(file_, plan.warnings)),
        plan_(plan),
        kinds_(size, kUnused) {
    for (Index id = 0; id < size; ++id) {
      spellings_.push_back(concat("[PAD", id, ']'));
    }
  }

  template <class T>
  void add(std::string_view key, const T& value) {
    plan_.metadata.add(concat("tokenizer.ggml.", key), value);
  }

  template <class... Parts>
  void warn(const Parts&... parts) {
    plan_.warnings.push_back(concat(parts...));
  }

  bool has(Token id) const { return id < std::ssize(kinds_); }
  bool byte_level() const { return !splitting_.name.empty(); }

  /// Whether a special token marks a part of a reply, which a reader must see.
  bool is_mark(Token id) const {
    constexpr std::string_view kGemmas[] = {"<|channel>",   "<channel|>",       "<|tool_call>",
                                            "<tool_call|>", "<tool_response|>", "<|\"|>"};
    return tokenizer_.is_tag(id) || std::ranges::count(kGemmas, tokenizer_.bytes(id)) > 0;
  }

  void read_tokens() {
    for (const auto& [spelling, number] :
         file_.at("model").at("vocab").get_ref<const Json::object_t&>()) {
      if (const auto id = number.get<Token>(); has(id)) {
        spellings_[id] = spelling;
        kinds_[id] = !byte_level() && byte_of_name(spelling) ? kByte : kNormal;
        ids_[spelling] = id;
      }
    }
    require_of_tokenizer(byte_level() || (member(file_.at("model"), "byte_fallback") == true &&
                                          std::ranges::count(kinds_, kByte) == 256),
                         "▁ for spaces and no byte_fallback");
    bool has_spaces = false;
    for (const Json& token : member(file_, "added_tokens")) {
      const auto id = token.at("id").get<Token>();
      const auto spelling = token.at("content").get<std::string>();
      if (!has(id)) {
        continue;
      }
      const bool spaced = !byte_level() && spelling.find(' ') != std::string::npos;
      require_of_tokenizer(!token.value("normalized", false) || !(splitting_.adds_space || spaced),
                           "a normalized added token, as ", excerpt(spelling), " is");
      spellings_[id] = spelling;
      if (tokenizer_.is_special(id)) {
        kinds_[id] = is_mark(id) ? kAdded : kControl;
      } else if (kinds_[id] == kUnused || tokenizer_.bytes(id) == spelling) {
        kinds_[id] = kAdded;
      } else {
        has_spaces = true;  // as Gemma's ▁▁, which llama.cpp would not print as spaces
      }
    }
    if (has_spaces) {
      warn(
          "llama.cpp has no added tokens that stand for spaces, so a text that has the sign ▁ "
          "itself may get other ids");
    }
  }

  void add_merges() {
    std::vector<std::string> merges;
    std::vector<float> scores(kinds_.size(), -1e9F);
    for (const Json& merge : file_.at("model").at("merges")) {
      merges.push_back(merge.is_string() ? merge.get<std::string>()
                                         : concat(merge.at(0).get<std::string>(), ' ',
                                                  merge.at(1).get<std::string>()));
      const auto made = ids_.find(replaced(merges.back(), " ", ""));
      require_of_tokenizer(made != ids_.end(), "the merge ", excerpt(merge));
      scores[made->second] = std::max(scores[made->second], -static_cast<float>(merges.size()));
    }
    add("model", byte_level() ? "gpt2" : "llama");
    add("pre", byte_level() ? splitting_.name : "default");
    add("merges", merges);  // Ollama reads these for Gemma 4, and llama.cpp the scores
    if (!byte_level()) {
      check_joins(std::move(merges));
      add("scores", scores);
      add("add_space_prefix", splitting_.adds_space);
    }
  }

  /// SentencePiece joins any two tokens that spell a third, so each such pair must be a merge.
  void check_joins(std::vector<std::string> merges) const {
    std::ranges::sort(merges);
    for (std::size_t id = 0; id < kinds_.size(); ++id) {
      const std::string_view whole = spellings_[id];
      for (std::size_t cut = 1; kinds_[id] == kNormal && cut < whole.size(); ++cut) {
        const std::string_view left = whole.substr(0, cut);
        const std::string_view right = whole.substr(cut);
        require_of_tokenizer(!ids_.contains(left) || !ids_.contains(right) ||
                                 std::ranges::binary_search(merges, concat(left, ' ', right)),
                             "▁ for spaces and no merge of '", left, "' and '", right, "'");
      }
    }
  }

  /// The format cannot say that a token takes the spaces beside it. But in a model that is named
  /// phi3, llama.cpp has all but three take those after them.
  void add_stripping() {
    constexpr std::string_view kOthers[] = {"<unk>", "<s>", "<|endoftext|>"};
    bool as_phi3 = tokenizer_.find("</s>") && std::ranges::all_of(kOthers, [&](auto text) {
                     return tokenizer_.find(text).has_value();
                   });
    std::string stripping;
    for (const Json& token : member(file_, "added_tokens")) {
      const auto spelling = token.at("content").get<std::string>();
      const bool left = token.value("lstrip", false);
      const bool right = token.value("rstrip", false);
      as_phi3 &= !left && right == (std::ranges::count(kOthers, spelling) == 0);
      stripping = stripping.empty() && (left || right) ? spelling : stripping;
    }
    if (as_phi3 && !stripping.empty()) {
      plan_.metadata.add("general.name", "phi3");
      warn("llama.cpp drops only ASCII spaces after tokens such as ", stripping,
           ", so a prompt that has others there gets other ids");
    } else if (!stripping.empty()) {
      warn("llama.cpp keeps the spaces beside tokens such as ", stripping,
           ", so a prompt that has any there gets other ids");
    }
  }

  /// The token that the tokenizer's files give this role, if any.
  std::vector<Token> named(const char* role) const {
    const std::optional<Token> id =
        tokenizer_.find(read_special_tokens(text_.tokenizer_folder()).value(role, ""));
    return id && has(*id) ? std::vector{*id} : std::vector<Token>();
  }

  /// Returns the first, which llama.cpp gives a template as its eos_token.
  Token add_ends(const ChatTemplate& templates) {
    const bool shown = (templates.text + templates.tool_use).find("eos_token") != std::string::npos;
    std::vector<Token> ends = shown ? named("eos_token") : std::vector<Token>();
    add_tokens(ends, templates.end_tokens);
    add_tokens(ends, text_.end_tokens());
    if (ends.empty()) {
      ends = {text_.end_of_text()};
    }
    constexpr std::string_view kKeys[] = {"eos_token_id", "eot_token_id", "eom_token_id"};
    for (std::size_t i = 0; i < ends.size(); ++i) {
      require(has(ends[i]), "GGUF: the end token ", ends[i], " is none of the model's ids");
      if (i < std::size(kKeys)) {
        add(kKeys[i], ends[i]);
      } else {
        warn("llama.cpp takes three end tokens, and may not stop at ", spellings_[ends[i]]);
      }
    }
    add("eos_token_ids", ends);  // for Ollama
    return ends[0];
  }

  /// Returns how a conversation's prompt goes, or nothing without a template.
  std::vector<Token> add_templates(const ChatTemplate& templates) {
    if (templates.text.empty()) {
      warn("the model has no chat template, so llama.cpp will assume one; choose a renderer");
      return {};
    }
    plan_.metadata.add("tokenizer.chat_template", template_for_llama_cpp(templates.text));
    if (!templates.tool_use.empty()) {
      plan_.metadata.add("tokenizer.chat_template.tool_use",
                         template_for_llama_cpp(templates.tool_use));
    }
    const std::vector<Message> question = {{"user", "?"}};
    std::vector<Token> prompt = text_.renderer().render(question);
    if (prompt != text_.renderer().render(question, {.enable_thinking = true})) {
      warn(
          "llama-server turns thinking on, which this chat template leaves off; for the same "
          "prompts, start it with --reasoning off");
    }
    if (prompt != text_.renderer().render(question, {.date = "2000-01-01"})) {
      warn("this chat template shows the date, for which llama-server takes today");
    }
    return prompt;
  }

  void add_chat() {
    const ChatTemplate templates = text_.merged_templates();
    const Token end = add_ends(templates);
    const std::vector<Token> prompt = add_templates(templates);
    std::vector<Token> begins = tokenizer_.encode("", {.begin_once = true});
    require_of_tokenizer(begins.size() <= 1, "several tokens before each text");
    // llama.cpp would add the token to a conversation too.
    const bool adds = !begins.empty() && (prompt.empty() || prompt[0] == begins[0]);
    if (!begins.empty() && !adds) {
      warn("the chat template does not open with ", spellings_[begins[0]],
           ", so llama.cpp adds it to no prompt, even of plain text");
    }
    add_tokens(begins, named("bos_token"));
    add("bos_token_id", begins.empty() ? end : begins[0]);
    add("add_bos_token", adds);
    add("add_eos_token", false);
  }

  ModelText& text_;
  const Tokenizer tokenizer_;
  const Json file_;
  const GgufSplitting splitting_;
  GgufPlan& plan_;
  std::vector<int> kinds_;
  std::vector<std::string> spellings_;
  std::unordered_map<std::string_view, Token> ids_;  // of the tokens that merges may make
};

}  // namespace cohort::detail
