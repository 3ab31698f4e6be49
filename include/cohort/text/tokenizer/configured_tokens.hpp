// Adds to a tokenizer.json the tokens that a model folder's other files name.
#pragma once

#include <charconv>
#include <filesystem>
#include <map>
#include <string>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/tokenizer/configured_steps.hpp"

namespace cohort::detail {

inline Json read_tokenizer_config(const std::filesystem::path& folder) {
  return read_optional_object(folder / "tokenizer_config.json");
}

/// Edits the added tokens of a tokenizer.json, as transformers does from the files beside it.
class ConfiguredTokens {
 public:
  static void apply(const std::filesystem::path& folder, Json& file) {
    const Json::json_pointer vocabulary("/model/vocab");
    if (!file.is_object() || !file.contains(vocabulary) ||
        !(file["added_tokens"].is_array() || file["added_tokens"].is_null())) {
      return;  // The reader says what is wrong.
    }
    ConfiguredTokens tokens(folder, file.at(vocabulary), file["added_tokens"]);
    const Json config = read_tokenizer_config(folder);
    if (config.contains("added_tokens_decoder")) {
      tokens.add_numbered(config.at("added_tokens_decoder"));
      tokens.add_named(config, Json::object());
    } else {  // Only then do the two older files count.
      tokens.add_older(folder / "added_tokens.json");
      tokens.add_named(config, read_optional_object(folder / "special_tokens_map.json"));
    }
    ConfiguredSteps::apply(config, tokens.config_, file);
  }

 private:
  ConfiguredTokens(const std::filesystem::path& folder, const Json& vocabulary, Json& added)
      : folder_(folder.string()),
        config_((folder / "tokenizer_config.json").string()),
        vocabulary_(vocabulary),
        added_(added),
        next_id_(vocabulary.size()) {
    const std::string what = concat((folder / "tokenizer.json").string(), ": added_tokens");
    for (std::size_t place = 0; place < added.size(); ++place) {
      record(field<std::string>(added[place], "content", what), place);
    }
  }

  void record(const std::string& text, std::size_t place) {
    next_id_ += knows(text) ? 0 : 1;
    places_[text] = place;
  }

  bool knows(const std::string& text) const {
    return places_.contains(text) || vocabulary_.contains(text);
  }

  void append(const Json& token) {
    record(token.at("content").get<std::string>(), added_.size());
    added_.push_back(token);
  }

  /// These flags replace those of tokenizer.json, except that a special token stays special.
  void add_numbered(const Json& listed) {
    std::map<Token, Json> by_id;
    for (const auto& item : listed.items()) {
      const std::string& key = item.key();
      Token id = -1;
      std::from_chars(key.data(), key.data() + key.size(), id);
      require(id >= 0 && item.value().contains("content"), config_, ": added_tokens_decoder '", key,
              "' is not an id with a token");
      by_id[id] = item.value();
    }
    for (auto& [id, token] : by_id) {
      const std::string what = concat(config_, ": added_tokens_decoder '", id, "'");
      const bool special = field<bool>(token, "special", what, false);
      token["normalized"] = field<bool>(token, "normalized", what, !special);
      const auto place = places_.find(field<std::string>(token, "content", what));
      if (place == places_.end()) {
        token["id"] = id;
        append(token);
      } else {
        Json& old = added_[place->second];
        token["id"] = old["id"];
        token["special"] = special || old["special"] == true;
        old = token;
      }
    }
  }

  void add_older(const std::filesystem::path& path) {
    const Json ids = read_optional_object(path);
    std::map<Token, std::string> by_id;
    for (const auto& item : ids.items()) {
      by_id[field<Token>(ids, item.key(), path.string())] = item.key();
    }
    for (const auto& [id, text] : by_id) {
      if (!places_.contains(text)) {
        append({{"id", id}, {"content", text}, {"normalized", true}});
      }
    }
  }

  /// A token that has a role, such as eos_token, is special. One that is new takes the next id.
  void add_named(Json config, const Json& older) {
    Json extra = config.value("extra_special_tokens", Json());
    if (extra.empty()) {
      extra = config.value("additional_special_tokens",
                           older.value("additional_special_tokens", Json()));
    }
    config.update(older);
    for (const char* role : {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token",
                             "cls_token", "mask_token"}) {
      if (config.contains(role)) {
        add_special(role, config.at(role), Naming::usual_role);
      }
    }
    for (const auto& item : config.items()) {
      if (item.key().ends_with("_token") && item.value().is_string()) {
        add_special(item.key(), item.value(), Naming::own_role);
      }
    }
    for (const Json& tokens : {extra, older.value("extra_special_tokens", Json())}) {
      for (const Json& token : tokens) {
        add_special("extra_special_tokens", token,
                    tokens.is_object() ? Naming::own_role : Naming::no_role);
      }
    }
  }

  enum class Naming { usual_role, own_role, no_role };

  void add_special(const std::string& key, const Json& given, Naming naming) {
    if (given.is_null()) {
      return;
    }
    const std::string what = concat(folder_, ": the tokenizer's ", key);
    Json token = given.is_string() ? Json{{"content", given}} : given;
    const auto text = field<std::string>(token, "content", what);
    if (const auto place = places_.find(text); place != places_.end()) {
      if (naming != Naming::no_role) {
        added_[place->second]["special"] = true;
      }
    } else if (!text.empty()) {
      // Its id would depend on the order of the keys, which a Json has lost.
      require(naming != Naming::own_role || knows(text), what, " has ", excerpt(text),
              ", which has no id; add it to tokenizer.json");
      token["id"] = knows(text) ? vocabulary_.at(text) : Json(next_id_);
      token["special"] = true;
      append(token);
    }
  }

  std::string folder_;
  std::string config_;
  const Json& vocabulary_;
  Json& added_;
  std::size_t next_id_;
  std::map<std::string, std::size_t> places_;  ///< In `added_`, by text.
};

}  // namespace cohort::detail
