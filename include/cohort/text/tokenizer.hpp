// Text to token ids and back, by the BPE that a tokenizer.json describes.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/core/view.hpp"
#include "cohort/text/json.hpp"
#include "cohort/text/tokenizer/tokenizer_file.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

struct EncodeOptions {
  /// Adds what the file's post-processor puts around a text, such as Llama 3's <|begin_of_text|>.
  bool add_special = false;
  /// Encodes the text of a special token like any other text. Added tokens that are not special,
  /// such as Qwen3's <think>, are recognised either way.
  bool special_as_text = false;
  /// Opens with the beginning token that the post-processor adds, unless the text has it already.
  bool begin_once = false;
  /// The text follows other text, so it gets no leading space from a tokenizer that adds one.
  bool continues = false;
  /// With `continues`, the token just before the text, if it is known. Some tokenizers strip or add
  /// a space after an added token such as <|assistant|>, and the text is then treated likewise.
  std::optional<Token> after{};
};

struct DecodeOptions {
  bool skip_special = false;
  bool keep_tags = false;  ///< Even so, keeps the special tokens that `is_tag`.
  /// The tokens follow others, so a leading space is kept even by a tokenizer that strips one.
  bool continues = false;
};

/// A stretch of a longer text, for `Tokenizer::encode_parts`.
struct TextPart {
  std::string text{};
  bool special_as_text = false;
};

/// Copies share their tables, and any number of threads may use one tokenizer at once.
class Tokenizer {
 public:
  /// From a parsed tokenizer.json, which `source` names in errors. An option that we do not
  /// implement is refused by name.
  static Tokenizer from_json(const Json& file, std::string_view source = "tokenizer") {
    try {
      return Tokenizer(detail::TokenizerReader::read(file));
    } catch (const InputError& error) {
      fail(source, ": ", error.what());
    } catch (const Json::exception& error) {
      const std::string_view cause = error.what();  // It opens with "[json.exception.NAME] ".
      fail(source, ": the tokenizer is malformed: ", cause.substr(cause.find(' ') + 1));
    }
  }

  /// The ids of `text`, which must be UTF-8. It takes O(n log n) for n bytes.
  std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const {
    return encode_marked(text, std::vector<bool>(text.size(), options.special_as_text), options);
  }

  /// The ids of the joined parts. Words and merges run across the joins, so this differs from
  /// encoding each part alone.
  std::vector<Token> encode_parts(const std::vector<TextPart>& parts,
                                  EncodeOptions options = {}) const {
    std::string text;
    std::vector<bool> plain;
    for (const TextPart& part : parts) {
      text += part.text;
      plain.resize(text.size(), part.special_as_text || options.special_as_text);
    }
    return encode_marked(text, plain, options);
  }

  /// Valid UTF-8: a broken character becomes U+FFFD. An id without a token gives nothing.
  std::string decode(View<const Token> tokens, DecodeOptions options = {}) const {
    std::string text;
    bool opening = !options.continues && !stages_->openings.empty();
    for (const Token token : tokens) {
      const bool skipped =
          options.skip_special && is_special(token) && !(options.keep_tags && is_tag(token));
      if (!skipped && !bytes(token).empty()) {
        text += std::exchange(opening, false) ? stages_->openings.at(token) : bytes(token);
      }
    }
    text = detail::repair_utf8(text);
    if (!options.continues) {
      stages_->decoder.strip_start(text);
    }
    return text;
  }

  /// A token's raw bytes, which may be part of a character: " the" for ▁the, and a newline for
  /// <0x0A>. They are empty for an id without a token, since models pad their vocabulary. They live
  /// as long as any copy of the tokenizer.
  std::string_view bytes(Token token) const {
    return has(token) ? stages_->entries[token].bytes : std::string_view();
  }

  bool is_special(Token token) const { return added(token).value_or(detail::AddedToken{}).special; }

  /// Whether it is a special token of a pair that encloses part of a reply, as <think> and
  /// </think>, [THINK] and [/THINK], or <|begin_of_thought|> and <|end_of_thought|> do.
  bool is_tag(Token token) const {
    const std::string text(is_special(token) ? bytes(token) : "");
    const std::size_t name = text.find_first_not_of("<[|");
    if (name == 0 || name == std::string::npos || text == "<s>" || text == "</s>" ||
        text.ends_with("_of_text|>")) {
      return false;
    }
    const auto has_twin = [&](std::string_view own, std::string_view other) {
      return text.compare(name, own.size(), own) == 0 &&
             find(concat(text.substr(0, name), other, text.substr(name + own.size())));
    };
    return has_twin("", "/") || has_twin("/", "") || has_twin("begin_of_", "end_of_") ||
           has_twin("end_of_", "begin_of_");
  }

  /// The lowest id that stands for other bytes in `other`, or for none. Reserved tokens, which a
  /// later model may have given a name, do not count.
  std::optional<Token> first_difference(const Tokenizer& other) const {
    const auto reserved = [](const Tokenizer& tokenizer, Token token) {
      return tokenizer.is_special(token) &&
             tokenizer.bytes(token).find("reserved") != std::string::npos;
    };
    for (Token token = 0; token < size(); ++token) {
      if (!bytes(token).empty() && bytes(token) != other.bytes(token) && !reserved(*this, token) &&
          !reserved(other, token)) {
        return token;
      }
    }
    return std::nullopt;
  }

  /// The one token whose text is exactly `text`, such as "<|im_end|>" or " the".
  std::optional<Token> find(std::string_view text) const {
    if (const auto found = stages_->added_by_text.find(text);
        found != stages_->added_by_text.end()) {
      return found->second;
    }
    const auto token = stages_->pairs.find(stages_->decoder.before_replacements(std::string(text)));
    const Token byte = text.empty() ? detail::kNoToken : stages_->pairs.alphabet().of_byte(text[0]);
    for (const Token candidate : {token.value_or(detail::kNoToken), byte}) {
      if (has(candidate) && bytes(candidate) == text) {
        return candidate;
      }
    }
    return std::nullopt;
  }

  /// One more than the highest id.
  Index size() const { return std::ssize(stages_->entries); }

 private:
  explicit Tokenizer(detail::TokenizerStages stages)
      : stages_(std::make_shared<const detail::TokenizerStages>(std::move(stages))) {}

  bool has(Token token) const { return token >= 0 && token < size(); }

  std::optional<detail::AddedToken> added(Token token) const {
    return has(token) ? stages_->entries[token].added : std::nullopt;
  }

  /// `plain` marks the bytes of `text` that may not be part of a special token.
  std::vector<Token> encode_marked(std::string_view text, const std::vector<bool>& plain,
                                   const EncodeOptions& options) const {
    detail::require_utf8(text, "the text to encode");
    const auto after = options.continues && options.after ? added(*options.after) : std::nullopt;
    std::vector<Token> tokens = stages_->encode(text, plain, {options.continues, after});
    const std::vector<Token>& prefix = stages_->prefix;
    if (options.begin_once ? std::ranges::mismatch(prefix, tokens).in1 != prefix.end()
                           : options.add_special) {
      tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
    }
    if (options.add_special) {
      tokens.insert(tokens.end(), stages_->suffix.begin(), stages_->suffix.end());
    }
    return tokens;
  }

  std::shared_ptr<const detail::TokenizerStages> stages_;
};

}  // namespace cohort
