// Reads the stages of a tokenizer from tokenizer.json, and refuses what we would compute wrongly.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/tokenizer/stages.hpp"
#include "cohort/text/tokenizer/step_reader.hpp"

namespace cohort::detail {

class TokenizerReader {
 public:
  /// Throws an InputError, or nlohmann's exception where a field is missing or of the wrong type.
  static TokenizerStages read(const Json& file) {
    require(file.is_object() && file.contains("model"), "this is no tokenizer: it has no 'model'");
    allow(file, "", "version", {nullptr, "1.0"});
    allow(file.at("model"), "model ", "type", {"BPE"});
    TokenizerReader reader;
    reader.read_model(file.at("model"), StepReader(reader.stages_).read(file));
    reader.read_added_tokens(member(file, "added_tokens"));
    reader.read_post_processor(member(file, "post_processor"));
    return std::move(reader.stages_);
  }

 private:
  static constexpr Index kMostTokens = Index{1} << 22;
  static constexpr std::size_t kLongestAddedToken = 1024;
  static constexpr auto allow = StepReader::allow;
  static constexpr auto member = StepReader::member;

  static Token to_id(const Json& id, std::string_view spelling) {
    require(id.is_number_integer() && id.get<Index>() >= 0 && id.get<Index>() < kMostTokens,
            "the id of token '", spelling, "' is not a whole number below ", kMostTokens);
    return id.get<Token>();
  }

  TokenizerStages::Entry& entry(Token id) {
    stages_.entries.resize(std::max<std::size_t>(stages_.entries.size(), id + 1));
    return stages_.entries[id];
  }

  void spell(Token id, const std::string& spelling) {
    const TokenDecoder& decoder = stages_.decoder;
    entry(id).bytes = decoder.bytes_of(spelling);
    if (!decoder.opening_mark.empty()) {
      stages_.openings[id] = decoder.bytes_of(replaced(spelling, decoder.opening_mark, ""));
    }
  }

  void read_model(const Json& model, bool byte_level) {
    allow(model, "model ", "dropout", {nullptr, 0});
    allow(model, "model ", "continuing_subword_prefix", {nullptr, ""});
    allow(model, "model ", "end_of_word_suffix", {nullptr, ""});
    const auto flag = [&](const char* key) { return field<bool>(model, key, "model", false); };
    BytePairs& pairs = stages_.pairs;
    pairs = BytePairs({byte_level, flag("byte_fallback"), flag("fuse_unk")}, flag("ignore_merges"));
    const auto& vocabulary = model.at("vocab").get_ref<const Json::object_t&>();
    const auto& merges = model.at("merges").get_ref<const Json::array_t&>();
    pairs.reserve(vocabulary.size(), merges.size());
    ids_.reserve(vocabulary.size());
    for (const auto& [spelling, number] : vocabulary) {
      const Token id = to_id(number, spelling);
      require(entry(id).bytes.empty(), "two tokens have the id ", id);
      spell(id, spelling);
      ids_[spelling] = id;
      if (const auto text = byte_level ? bytes_of_spelling(spelling) : spelling) {
        pairs.add_token(*text, id);
      }
    }
    if (!pairs.alphabet().has_every_byte()) {
      require(!byte_level || !flag("byte_fallback"),
              "model byte_fallback is not supported with a ByteLevel vocabulary that lacks bytes");
      read_unknown(member(model, "unk_token"));
    }
    for (const Json& merge : merges) {
      read_merge(merge);
    }
  }

  void read_unknown(const Json& name) {
    if (!name.is_null()) {
      const auto found = ids_.find(name.get_ref<const std::string&>());
      require(found != ids_.end(), "model unk_token ", excerpt(name), " is not in the vocabulary");
      stages_.pairs.alphabet().set_unknown(found->second);
    }
  }

  /// A merge is "left right" in older files, and ["left", "right"] in newer ones.
  void read_merge(const Json& merge) {
    std::string_view left = (merge.is_string() ? merge : merge.at(0)).get_ref<const std::string&>();
    std::string_view right;
    if (merge.is_string()) {
      const std::size_t space = left.find(' ');
      require(space != std::string::npos, "the merge '", left, "' is not two tokens");
      right = left.substr(space + 1);
      left = left.substr(0, space);
    } else if (merge.size() == 2) {
      right = merge.at(1).get_ref<const std::string&>();
    } else {
      fail("the merge ", excerpt(merge), " is not two tokens");
    }
    const auto id = [&](std::string_view spelling) {
      const auto found = ids_.find(spelling);
      require(found != ids_.end(), "the merge '", left, ' ', right, "' needs the token '", spelling,
              "', which the vocabulary lacks");
      return found->second;
    };
    stages_.pairs.add_merge(id(left), id(right), id(concat(left, right)));
  }

  void read_added_tokens(const Json& tokens) {
    require(tokens.is_array() || tokens.is_null(), "added_tokens must be a list");
    for (const Json& token : tokens) {
      const auto& text = token.at("content").get_ref<const std::string&>();
      require(!text.empty() && text.size() <= kLongestAddedToken,
              "an added token must have from 1 to ", kLongestAddedToken, " bytes");
      const std::string owner = concat("added token '", text, "': ");
      allow(token, owner, "single_word", {nullptr, false});
      const AddedToken added{.id = to_id(token.at("id"), text),
                             .special = token.value("special", false),
                             .normalized = token.value("normalized", false),
                             .strip_left = token.value("lstrip", false),
                             .strip_right = token.value("rstrip", false)};
      // The tokenizers library numbers added tokens itself, whatever the file says. Where ids have
      // gaps, its older versions went on from the highest and its newer ones from their count.
      const bool after_highest = added.id == std::ssize(stages_.entries);
      const auto [known, is_new] =
          ids_.try_emplace(text, after_highest ? added.id : static_cast<Token>(ids_.size()));
      require(added.id == known->second, owner, "its id is ", added.id,
              ", but its place in the vocabulary is ", known->second);
      require(!is_new || entry(added.id).bytes.empty(), "two tokens have the id ", added.id);
      add(text, added, owner);
    }
  }

  void add(const std::string& text, const AddedToken& added, std::string_view owner) {
    Passage matched{.text = text};
    if (added.normalized) {
      apply_normalizers(stages_.normalizers, matched);
      require(!matched.text.empty() && matched.text.size() <= kLongestAddedToken, owner,
              "once normalized it must have from 1 to ", kLongestAddedToken, " bytes");
      stages_.normalizes_special |= added.special;
    }
    (added.normalized ? stages_.normalized_tokens : stages_.raw_tokens).add(matched.text, added);
    stages_.added_by_text[text] = added.id;
    // A special token's bytes are its name, by which templates and configurations refer to it.
    spell(added.id, added.special ? text : matched.text);
    entry(added.id).added = added;
    if (added.special) {
      stages_.pairs.withhold(text, added.id);
    }
  }

  void read_post_processor(const Json& post_processor) {
    bool has_template = false;
    for (const Json& step : StepReader::steps(post_processor, "processors")) {
      allow(step, "post_processor ", "type", {"ByteLevel", "TemplateProcessing"});
      if (step.at("type") == "TemplateProcessing") {
        require(!has_template, "a second TemplateProcessing is not supported");
        read_template(step);
        has_template = true;
      }
    }
  }

  void read_template(const Json& processor) {
    int sequences = 0;
    for (const Json& item : processor.at("single")) {
      if (item.contains("Sequence")) {
        ++sequences;
        continue;
      }
      const auto name = item.at("SpecialToken").at("id").get<std::string>();
      for (const Json& number : processor.at("special_tokens").at(name).at("ids")) {
        const Token id = to_id(number, name);
        require(id < std::ssize(stages_.entries), "post_processor adds the unknown id ", id);
        (sequences == 0 ? stages_.prefix : stages_.suffix).push_back(id);
      }
    }
    require(sequences == 1, "TemplateProcessing must hold the text exactly once");
  }

  TokenizerStages stages_;
  std::unordered_map<std::string_view, Token> ids_;  ///< By spelling, which the file owns.
};

}  // namespace cohort::detail
