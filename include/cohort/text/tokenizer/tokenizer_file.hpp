// Reads the stages of a tokenizer from tokenizer.json, and refuses what we would compute wrongly.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/tokenizer/added_tokens.hpp"
#include "cohort/text/tokenizer/byte_pairs.hpp"
#include "cohort/text/tokenizer/splitter.hpp"

namespace cohort::detail {

/// The stages, in the order in which text goes through them.
struct TokenizerStages {
  AddedTokens raw_tokens;
  bool nfc = false;
  AddedTokens normalized_tokens;
  std::vector<Splitter> splitters;
  BytePairs pairs;
  std::vector<Token> prefix;
  std::vector<Token> suffix;

  struct Entry {
    std::string bytes;
    bool special = false;
  };
  std::vector<Entry> entries;  ///< By id, for decoding.
};

class TokenizerReader {
 public:
  /// Throws an InputError, or nlohmann's exception where a field is missing or of the wrong type.
  static TokenizerStages read(const Json& file) {
    require(file.is_object() && file.contains("model"), "this is no tokenizer: it has no 'model'");
    allow(file, "", "version", {nullptr, "1.0"});
    TokenizerReader reader;
    reader.read_model(file.at("model"));
    reader.read_normalizer(member(file, "normalizer"));
    reader.read_pre_tokenizer(member(file, "pre_tokenizer"));
    reader.read_added_tokens(member(file, "added_tokens"));
    reader.read_post_processor(member(file, "post_processor"));
    allow(member(file, "decoder"), "decoder ", "type", {"ByteLevel"});
    return std::move(reader.stages_);
  }

 private:
  static constexpr Index kMostTokens = Index{1} << 22;
  static constexpr std::size_t kLongestAddedToken = 1024;
  static constexpr std::string_view kGpt2Pattern =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

  /// A field, or null where there is none.
  static const Json& member(const Json& object, const char* key) {
    static const Json null;
    return object.contains(key) ? object.at(key) : null;
  }

  static void allow(const Json& object, std::string_view owner, const char* key,
                    const std::vector<Json>& values) {
    const Json& value = member(object, key);
    if (std::find(values.begin(), values.end(), value) == values.end()) {
      fail(owner, key, ' ', excerpt(value), " is not supported; it must be one of ",
           Json(values).dump());
    }
  }

  /// A stage's steps: none for null, the members of a Sequence, or else the stage itself.
  static Json steps(const Json& stage, const char* members) {
    if (stage.is_null()) {
      return Json::array();
    }
    return member(stage, "type") == "Sequence" ? stage.at(members) : Json::array({stage});
  }

  static Token to_id(const Json& id, std::string_view spelling) {
    require(id.is_number_integer() && id.get<Index>() >= 0 && id.get<Index>() < kMostTokens,
            "the id of token '", spelling, "' is not a whole number below ", kMostTokens);
    return id.get<Token>();
  }

  TokenizerStages::Entry& entry(Token id) {
    stages_.entries.resize(std::max<std::size_t>(stages_.entries.size(), id + 1));
    return stages_.entries[id];
  }

  void read_model(const Json& model) {
    allow(model, "model ", "type", {"BPE"});
    allow(model, "model ", "dropout", {nullptr, 0});
    allow(model, "model ", "continuing_subword_prefix", {nullptr, ""});
    allow(model, "model ", "end_of_word_suffix", {nullptr, ""});
    allow(model, "model ", "byte_fallback", {nullptr, false});
    stages_.pairs = BytePairs(model.value("ignore_merges", false));
    for (const auto& [spelling, number] : model.at("vocab").get_ref<const Json::object_t&>()) {
      const Token id = to_id(number, spelling);
      require(entry(id).bytes.empty(), "two tokens have the id ", id);
      const auto bytes = bytes_of_spelling(spelling);
      entry(id).bytes = bytes.value_or(spelling);
      ids_[spelling] = id;
      if (bytes) {
        stages_.pairs.add_token(*bytes, id);
      }
    }
    if (!stages_.pairs.has_every_byte()) {
      allow(model, "model ", "unk_token", {nullptr});
    }
    for (const Json& merge : model.at("merges").get_ref<const Json::array_t&>()) {
      read_merge(merge);
    }
  }

  /// A merge is "left right" in older files, and ["left", "right"] in newer ones.
  void read_merge(const Json& merge) {
    std::string left =
        merge.is_string() ? merge.get<std::string>() : merge.at(0).get<std::string>();
    std::string right;
    if (merge.is_string()) {
      const std::size_t space = left.find(' ');
      require(space != std::string::npos, "the merge '", left, "' is not two tokens");
      right = left.substr(space + 1);
      left.resize(space);
    } else {
      require(merge.size() == 2, "the merge ", excerpt(merge), " is not two tokens");
      right = merge.at(1).get<std::string>();
    }
    const auto id = [&](const std::string& spelling) {
      const auto found = ids_.find(spelling);
      require(found != ids_.end(), "the merge '", left, ' ', right, "' needs the token '", spelling,
              "', which the vocabulary lacks");
      return found->second;
    };
    stages_.pairs.add_merge(id(left), id(right), id(left + right));
  }

  void read_normalizer(const Json& normalizer) {
    for (const Json& step : steps(normalizer, "normalizers")) {
      allow(step, "normalizer ", "type", {"NFC"});
      stages_.nfc = true;
    }
  }

  void read_pre_tokenizer(const Json& pre_tokenizer) {
    bool byte_level = false;
    for (const Json& step : steps(pre_tokenizer, "pretokenizers")) {
      allow(step, "pre_tokenizer ", "type", {"Split", "Digits", "ByteLevel"});
      require(!byte_level, "a pre_tokenizer after ByteLevel is not supported");
      if (step.at("type") == "Split") {
        allow(step, "pre_tokenizer Split ", "behavior", {"Isolated"});
        allow(step, "pre_tokenizer Split ", "invert", {nullptr, false});
        allow(step.at("pattern"), "pre_tokenizer Split pattern ", "String", {nullptr});
        stages_.splitters.emplace_back(step.at("pattern").at("Regex").get<std::string>());
      } else if (step.at("type") == "Digits") {
        const bool individual = step.at("individual_digits").get<bool>();
        stages_.splitters.emplace_back(individual ? R"(\p{N})" : R"(\p{N}+)");
      } else {
        allow(step, "pre_tokenizer ByteLevel ", "add_prefix_space", {false});
        if (step.value("use_regex", true)) {
          stages_.splitters.emplace_back(kGpt2Pattern);
        }
        byte_level = true;
      }
    }
    require(byte_level, "a pre_tokenizer without ByteLevel is not supported");
  }

  void read_added_tokens(const Json& tokens) {
    require(tokens.is_array() || tokens.is_null(), "added_tokens must be a list");
    auto next_id = static_cast<Token>(ids_.size());
    for (const Json& token : tokens) {
      const auto& text = token.at("content").get_ref<const std::string&>();
      require(!text.empty() && text.size() <= kLongestAddedToken,
              "an added token must have from 1 to ", kLongestAddedToken, " bytes");
      const std::string owner = concat("added token '", text, "': ");
      allow(token, owner, "single_word", {nullptr, false});
      const AddedToken added{.id = to_id(token.at("id"), text),
                             .special = token.value("special", false),
                             .strip_left = token.value("lstrip", false),
                             .strip_right = token.value("rstrip", false)};
      // The tokenizers library numbers added tokens itself, whatever the file says.
      const auto [known, is_new] = ids_.try_emplace(text, next_id);
      next_id += is_new ? 1 : 0;
      require(added.id == known->second, owner, "its id is ", added.id,
              ", but its place in the vocabulary is ", known->second);
      entry(added.id) = {bytes_of_spelling(text).value_or(text), added.special};
      if (token.value("normalized", false)) {
        stages_.normalized_tokens.add(stages_.nfc ? to_nfc(text) : text, added);
      } else {
        stages_.raw_tokens.add(text, added);
      }
    }
  }

  void read_post_processor(const Json& post_processor) {
    bool has_template = false;
    for (const Json& step : steps(post_processor, "processors")) {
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
