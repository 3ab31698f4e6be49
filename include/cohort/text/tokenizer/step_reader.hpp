// Reads the normalizer, the pre-tokenizer and the decoder of a tokenizer.json as lists of steps.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/tokenizer/stages.hpp"

namespace cohort::detail {

/// Throws an InputError, or nlohmann's exception where a field is missing or of the wrong type.
class StepReader {
 public:
  explicit StepReader(TokenizerStages& stages) : stages_(stages) {}

  /// A field, or null where there is none.
  static const Json& member(const Json& object, const char* key) {
    static const Json null;
    return object.contains(key) ? object.at(key) : null;
  }

  /// Refuses a field that has none of these values. Otherwise gives the place of its value.
  static std::ptrdiff_t allow(const Json& object, std::string_view owner, const char* key,
                              const std::vector<Json>& values) {
    const Json& value = member(object, key);
    const auto found = std::find(values.begin(), values.end(), value);
    if (found == values.end()) {
      fail(owner, key, ' ', excerpt(value), " is not supported; it must be one of ",
           Json(values).dump());
    }
    return found - values.begin();
  }

  /// A stage's steps: none for null, those of the `members` of a Sequence, or else itself.
  static Json steps(const Json& stage, const char* members) {
    if (member(stage, "type") != "Sequence") {
      return stage.is_null() ? Json::array() : Json::array({stage});
    }
    constexpr std::size_t kMostSteps = 32;
    Json list = Json::array();
    for (const Json& part : member(stage, members)) {
      const Json more = steps(part, members);
      list.insert(list.end(), more.begin(), more.end());
      require(list.size() <= kMostSteps, "more than ", kMostSteps, ' ', members,
              " are not supported");
    }
    require(member(stage, members).is_array(), "a Sequence must have a list of ", members);
    return list;
  }

  /// Returns whether the tokenizer is byte-level.
  bool read(const Json& file) {
    for (const Json& step : steps(member(file, "normalizer"), "normalizers")) {
      read_normalizer(step);
    }
    for (const Json& step : steps(member(file, "pre_tokenizer"), "pretokenizers")) {
      read_pre_tokenizer(step);
    }
    require(!member(file, "decoder").is_null(), "a tokenizer without a decoder is not supported");
    for (const Json& step : steps(file.at("decoder"), "decoders")) {
      read_decoder(step);
    }
    require(byte_level_ == (stages_.decoder.bytes == TokenDecoder::Bytes::byte_level),
            byte_level_ ? "a decoder without ByteLevel does not fit a pre_tokenizer with it"
                        : "a pre_tokenizer without ByteLevel does not fit a decoder with it");
    return byte_level_;
  }

  static constexpr std::string_view kGpt2Pattern =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

 private:
  static TextMatcher matcher_of(const Json& step, std::string_view owner) {
    const Json& pattern = step.at("pattern");
    return with_place(
        [&] {
          return pattern.contains("String")
                     ? TextMatcher::of_string(pattern.at("String").get<std::string>())
                     : TextMatcher::of_expression(pattern.at("Regex").get<std::string>());
        },
        owner, ": ");
  }

  static std::string character_of(const Json& step, std::string_view owner, const char* key) {
    auto text = step.at(key).get<std::string>();
    require(is_one_character(text), owner, key, " must be one character");
    return text;
  }

  /// Older files have add_prefix_space in the place of prepend_scheme.
  static PrependScheme scheme_of(const Json& metaspace) {
    const bool never = member(metaspace, "add_prefix_space") == false;
    if (member(metaspace, "prepend_scheme").is_null()) {
      return never ? PrependScheme::never : PrependScheme::always;
    }
    const auto scheme = static_cast<PrependScheme>(
        allow(metaspace, "Metaspace ", "prepend_scheme", {"always", "first", "never"}));
    require(!never || scheme == PrependScheme::never,
            "Metaspace add_prefix_space contradicts its prepend_scheme");
    return scheme;
  }

  /// Steps that each lengthen a text could together fill the memory.
  void lengthen_by(std::size_t factor) {
    constexpr std::size_t kMost = 1024;
    growth_ *= factor;
    require(growth_ <= kMost, "normalizers that could make a text over ", kMost,
            " times as long are not supported");
  }

  void read_normalizer(const Json& step) {
    allow(step, "normalizer ", "type", {"NFC", "NFD", "NFKC", "NFKD", "Prepend", "Replace"});
    const auto type = step.at("type").get<std::string>();
    if (type == "Prepend") {
      const auto prefix = step.at("prepend").get<std::string>();
      lengthen_by(1 + prefix.size());
      stages_.normalizers.emplace_back(PrependText{prefix});
    } else if (type == "Replace") {
      const auto content = step.at("content").get<std::string>();
      lengthen_by(1 + content.size());
      stages_.normalizers.emplace_back(
          ReplaceText{matcher_of(step, "normalizer Replace"), content});
    } else {
      const NormalForm form{.composed = type.back() == 'C', .compatible = type[2] == 'K'};
      lengthen_by(form.compatible ? 11 : 3);  // Unicode's own bounds for UTF-8
      stages_.normalizers.emplace_back(NormalizeUnicode{form});
    }
    rewrites_ = true;
  }

  void read_pre_tokenizer(const Json& step) {
    allow(step, "pre_tokenizer ", "type", {"Split", "Digits", "Metaspace", "ByteLevel"});
    require(!byte_level_, "a pre_tokenizer after ByteLevel is not supported");
    std::vector<PreTokenizer>& list = stages_.pre_tokenizers;
    if (step.at("type") == "Split") {
      const auto behavior = static_cast<SplitBehavior>(
          allow(step, "pre_tokenizer Split ", "behavior",
                {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"}));
      allow(step, "pre_tokenizer Split ", "invert", {nullptr, false, true});
      list.emplace_back(SplitWords{matcher_of(step, "pre_tokenizer Split"), behavior,
                                   member(step, "invert") == true});
    } else if (step.at("type") == "Digits") {
      const bool each = step.at("individual_digits").get<bool>();
      list.emplace_back(SplitWords{TextMatcher::of_expression(each ? R"(\p{N})" : R"(\p{N}+)")});
    } else if (step.at("type") == "Metaspace") {
      read_metaspace(step);
    } else {
      if (step.at("add_prefix_space").get<bool>()) {
        list.emplace_back(MarkSpaces{" "});
      }
      if (step.value("use_regex", true)) {
        list.emplace_back(SplitWords{TextMatcher::of_expression(kGpt2Pattern)});
      }
      byte_level_ = true;
    }
  }

  void read_metaspace(const Json& step) {
    std::vector<PreTokenizer>& list = stages_.pre_tokenizers;
    const MarkSpaces spaces{character_of(step, "Metaspace ", "replacement"), scheme_of(step)};
    // The library would count as first every word that was made from the first character.
    require(spaces.scheme != PrependScheme::first || list.empty() || !rewrites_,
            "Metaspace prepend_scheme \"first\" is not supported on text that earlier steps have "
            "both rewritten and cut");
    list.emplace_back(spaces);
    allow(step, "Metaspace ", "split", {nullptr, false, true});
    if (member(step, "split") != false) {
      list.emplace_back(
          SplitWords{TextMatcher::of_string(spaces.mark), SplitBehavior::merged_with_next});
    }
    rewrites_ = true;
  }

  /// Only orders in which a token's bytes do not depend on its neighbours are accepted.
  void read_decoder(const Json& step) {
    allow(step, "decoder ", "type",
          {"Replace", "Metaspace", "ByteFallback", "ByteLevel", "Fuse", "Strip"});
    const auto type = step.at("type").get<std::string>();
    TokenDecoder& decoder = stages_.decoder;
    if (type == "Fuse") {
      fused_ = true;
      return;
    }
    if (type == "Strip") {
      require(fused_ && decoder.strip.empty(), "decoder Strip is only supported once, after Fuse");
      allow(step, "decoder Strip ", "stop", {0});
      decoder.strip = character_of(step, "decoder Strip ", "content");
      decoder.strip_count = field<std::size_t>(step, "start", "decoder Strip");
      return;
    }
    require(!fused_ && decoder.bytes == TokenDecoder::Bytes::as_spelled, "decoder ", type,
            " is not supported after ByteFallback, ByteLevel or Fuse");
    if (type == "ByteLevel") {
      require(decoder.replacements.empty(), "decoder ByteLevel is only supported as the first");
      decoder.bytes = TokenDecoder::Bytes::byte_level;
      fused_ = true;
    } else if (type == "ByteFallback") {
      decoder.bytes = TokenDecoder::Bytes::byte_fallback;
    } else if (type == "Metaspace") {
      require(decoder.replacements.empty(), "decoder Metaspace is only supported as the first");
      const std::string mark = character_of(step, "Metaspace ", "replacement");
      decoder.replacements.push_back({mark, " "});
      decoder.opening_mark = scheme_of(step) == PrependScheme::never ? "" : mark;
    } else {
      allow(step.at("pattern"), "decoder Replace pattern ", "Regex", {nullptr});
      const auto from = step.at("pattern").at("String").get<std::string>();
      const auto to = step.at("content").get<std::string>();
      require(!from.empty() && to.size() <= from.size(),
              "a decoder Replace that lengthens text is not supported");
      decoder.replacements.push_back({from, to});
    }
  }

  TokenizerStages& stages_;
  std::size_t growth_ = 1;
  bool rewrites_ = false;  ///< Whether a step so far changes the text.
  bool byte_level_ = false;
  bool fused_ = false;  ///< Whether the decoder so far has joined the tokens.
};

}  // namespace cohort::detail
