// Which of llama.cpp's tokenizers cuts text as a tokenizer.json does. It has a fixed list of them.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/tokenizer/step_reader.hpp"

namespace cohort::detail {

struct GgufSplitting {
  std::string_view name{};  ///< of a byte-level one; it is empty for SentencePiece's
  bool adds_space = false;  ///< before a text, and after each added token
};

template <class... Parts>
void require_of_tokenizer(bool holds, const Parts&... what) {
  require(holds, "GGUF: llama.cpp has no tokenizer with ", what...,
          "; merge into a folder, and serve that with another engine");
}

/// The expressions that cut a text into words, one after the other.
inline std::vector<std::string> word_patterns(const Json& steps) {
  std::vector<std::string> patterns;
  for (const Json& step : steps) {
    const Json& type = step.at("type");
    if (type == "ByteLevel" && step.at("add_prefix_space") == false) {
      if (step.value("use_regex", true)) {
        patterns.emplace_back(StepReader::kGpt2Pattern);
      }
    } else if (type == "Digits" && step.at("individual_digits") == true) {
      patterns.emplace_back(R"(\p{N})");
    } else {
      // The known expressions match all text, so nothing lies between their matches.
      const bool keeps_matches =
          type == "Split" && step.at("pattern").contains("Regex") &&
          (step.at("behavior") == "Isolated" ||
           (step.at("behavior") == "Removed" && StepReader::member(step, "invert") == true &&
            steps.size() == 2 && step.at("pattern").at("Regex") != R"(\p{N})"));
      require_of_tokenizer(keeps_matches, "the pre_tokenizer ", excerpt(step));
      patterns.push_back(step.at("pattern").at("Regex"));
    }
  }
  return patterns;
}

inline std::string_view byte_level_name(const Json& steps, bool whole_words,
                                        std::vector<std::string>& warnings) {
  const std::string gpt2(StepReader::kGpt2Pattern);
  const std::string endings = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto plain = [&](const char* digits) {
    return concat(endings, '|', lead, R"(\p{L}+|)", digits, R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)",
                  spaces);
  };
  const auto cased = [&](const std::string& ending, const char* digits) {
    return concat(lead, upper, '*', lower, '+', ending, '|', lead, upper, '+', lower, '*', ending,
                  '|', digits, R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)", spaces);
  };
  const std::string with_marks =
      concat(endings, '|', lead, R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)", spaces);
  const struct {
    std::string_view name;
    std::vector<std::string> patterns;
    bool whole_words = false;
  } known[] = {{"gpt-2", {gpt2}},
               {"smollm", {R"(\p{N})", gpt2}},
               {"llama-bpe", {plain(R"(\p{N}{1,3})")}, true},
               {"dbrx", {plain(R"(\p{N}{1,3})")}},
               {"qwen2", {plain(R"(\p{N})")}},
               {"qwen35", {with_marks}},
               {"tekken", {cased("", R"(\p{N})")}, true},
               {"gpt-4o", {cased(endings + '?', R"(\p{N}{1,3})")}}};
  const std::vector<std::string> patterns = word_patterns(steps);
  const auto* found = std::ranges::find_if(known, [&](const auto& one) {
    return one.patterns == patterns && one.whole_words == whole_words;
  });
  require_of_tokenizer(found != std::end(known), "the pre_tokenizer ", excerpt(Json(patterns)),
                       whole_words ? " and" : " and no", " ignore_merges");
  if (patterns[0].find(upper) != std::string::npos) {
    warnings.push_back(concat("llama.cpp's tokenizer ", found->name,
                              " knows neither combining marks nor capitals outside ASCII, so words "
                              "with those may get other ids"));
  }
  return found->name;
}

/// Of a file that `Tokenizer` has read.
inline GgufSplitting gguf_splitting(const Json& file, std::vector<std::string>& warnings) {
  const Json normalizers = StepReader::steps(StepReader::member(file, "normalizer"), "normalizers");
  const Json steps = StepReader::steps(StepReader::member(file, "pre_tokenizer"), "pretokenizers");
  const bool whole_words = StepReader::member(file.at("model"), "ignore_merges") == true;
  if (!steps.empty() && steps.back().at("type") == "ByteLevel") {
    for (const Json& step : normalizers) {
      require_of_tokenizer(step.at("type") == "NFC", "the normalizer ", excerpt(step));
      warnings.emplace_back(
          "llama.cpp does not normalise text, so what is not in Unicode's usual form NFC gets "
          "other ids");
    }
    return {byte_level_name(steps, whole_words, warnings)};
  }

  GgufSplitting splitting;
  bool marks = false;  // spaces have become ▁
  const Json space{{"String", " "}};
  for (const Json& step : normalizers) {
    const bool prepends = !splitting.adds_space && step.value("prepend", "") == "▁";
    const bool replaces = step.value("pattern", Json()) == space && step.at("content") == "▁";
    require_of_tokenizer(prepends || replaces, "the normalizer ", excerpt(step));
    splitting.adds_space |= prepends;
    marks |= replaces;
  }
  for (const Json& step : steps) {
    const Json& scheme = StepReader::member(step, "prepend_scheme");
    const bool idle = marks && step.value("pattern", Json()) == space &&
                      StepReader::member(step, "invert") != true;
    const bool replaces = step.value("replacement", "") == "▁" &&
                          StepReader::member(step, "split") == false &&
                          (scheme == "never" || scheme == "first");
    require_of_tokenizer(idle || replaces, "the pre_tokenizer ", excerpt(step));
    if (scheme == "first" && !splitting.adds_space) {
      warnings.emplace_back(
          "llama.cpp cannot add a space only at the start of a text, so a prompt that opens with "
          "no special token must bring its own");
    }
    marks |= replaces;
  }
  require_of_tokenizer(marks, "neither ByteLevel nor ▁ for spaces");
  require_of_tokenizer(!whole_words, "▁ for spaces and ignore_merges");
  return splitting;
}

}  // namespace cohort::detail
