// A tokenizer file small enough to work out by hand.
#pragma once

#include <string>
#include <vector>

#include "cohort/text/tokenizer.hpp"

namespace cohort::test {

inline void add_token(Json& file, const std::string& text, const Json& flags) {
  Json token = {{"id", file["model"]["vocab"].size() + file["added_tokens"].size()},
                {"content", text}};
  token.update(flags);
  file["added_tokens"].push_back(token);
}

/// Ids 0 to 255 are the bytes themselves. The merged tokens follow, and then the added ones.
inline Json tiny_file() {
  Json file = Json::parse(R"({
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": true},
    "decoder": {"type": "ByteLevel"},
    "model": {
      "type": "BPE",
      "vocab": {"bc": 256, "ab": 257, "aa": 258, "aaaa": 259, "Ġa": 260, "12": 261, "ĊĊ": 262,
                "ĠĠ": 263, "abc": 264},
      "merges": ["b c", "a b", "a a", "aa aa", "Ġ a", "1 2", "Ċ Ċ", "Ġ Ġ", "ab c"]
    }
  })");
  for (int byte = 0, stand_in = 256; byte < 256; ++byte) {
    const bool hidden = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173;
    std::string spelling;
    detail::append_character(spelling, hidden ? stand_in++ : byte);
    file["model"]["vocab"][spelling] = byte;
  }
  for (const char* text : {"<|im_start|>", "<|im_end|>", "<|begin_of_text|>", "<|start_header_id|>",
                           "<|end_header_id|>", "<|eot_id|>"}) {
    add_token(file, text, {{"special", true}});
  }
  add_token(file, "<think>", {{"special", false}});
  return file;
}

/// As Mistral's SentencePiece files are. Ids 0 to 255 are the bytes, as <0x00> and so on.
inline Json tiny_sentencepiece_file() {
  Json file = Json::parse(R"({
    "added_tokens": [{"id": 257, "content": "<s>", "special": true},
                     {"id": 258, "content": "</s>", "special": true}],
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first",
                      "split": false},
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
      {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
    "model": {
      "type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "fuse_unk": true,
      "vocab": {"<unk>": 256, "<s>": 257, "</s>": 258, "▁": 259, "a": 260, "b": 261, "<": 262,
                "s": 263, ">": 264, "ab": 265, "▁a": 266, "▁ab": 267, "b▁": 268, "<s": 269},
      "merges": ["a b", "▁ ab", "▁ a", "b ▁", "< s", "<s >"]
    }
  })");
  for (int byte = 0; byte < 256; ++byte) {
    file["model"]["vocab"][concat("<0x", detail::hex(byte, 2, detail::kCapitalHexDigits), '>')] =
        byte;
  }
  return file;
}

/// The tokens' bytes, with a slash between each two.
inline std::string pieces(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  std::string text;
  for (const Token token : tokens) {
    text += concat(text.empty() ? "" : "/", tokenizer.bytes(token));
  }
  return text;
}

}  // namespace cohort::test
