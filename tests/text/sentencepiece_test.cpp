// Tokenizers of SentencePiece's kind, which write a space as ▁ and fall back on bytes.
#include <random>

#include "cohort/text/folder.hpp"
#include "cohort/text/replies/reader.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "text/tiny_tokenizer.hpp"

namespace cohort::test::sentencepiece {

using Ids = std::vector<Token>;
constexpr Token kUnknown = 256;
constexpr Token kBegin = 257;
constexpr Token kEnd = 258;

/// As Llama 2's and Phi-3's files are.
Json older_file() {
  Json file = tiny_sentencepiece_file();
  file["pre_tokenizer"] = nullptr;
  file["normalizer"] = Json::parse(R"({"type": "Sequence", "normalizers": [
    {"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]})");
  return file;
}

Json file_with_scheme(const char* scheme) {
  Json file = tiny_sentencepiece_file();
  file["pre_tokenizer"]["prepend_scheme"] = scheme;
  return file;
}

std::string shown(const Json& file, std::string_view text, EncodeOptions options = {}) {
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  return pieces(tokenizer, tokenizer.encode(text, options));
}

std::string random_text(std::mt19937& random) {
  const char* const units[] = {"a", "b", " ", " ", "\n", "語", "<s>", "</s>", "<", "s", ">"};
  std::string text;
  while (random() % 8 != 0) {
    text += units[random() % std::size(units)];
  }
  return text;
}

TEST_CASE("each kind of file puts its spaces where the tokenizers library does") {
  CHECK(shown(older_file(), " ab</s>a") == " / ab/</s>/ a");
  CHECK(shown(file_with_scheme("always"), " ab</s>a") == " ab/</s>/ a");
  CHECK(shown(file_with_scheme("first"), "ab</s>a") == " ab/</s>/a");
  CHECK(shown(file_with_scheme("first"), "<s>ab") == "<s>/ab");
  CHECK(shown(file_with_scheme("never"), "ab</s>a") == "ab/</s>/a");
  CHECK(shown(older_file(), "").empty());

  Json file = file_with_scheme("never");
  CHECK(shown(file, "b b") == "b /b");
  file["pre_tokenizer"]["split"] = true;
  CHECK(shown(file, "b b") == "b/ /b");
}

TEST_CASE("a character without a token becomes its bytes, or the unknown token") {
  Json file = file_with_scheme("never");
  const auto encode = [&] { return Tokenizer::from_json(file).encode("a\u00e9\nb"); };
  CHECK(encode() == Ids{260, 0xC3, 0xA9, '\n', 261});
  file["model"]["byte_fallback"] = false;
  CHECK(encode() == Ids{260, kUnknown, 261});
  file["model"]["fuse_unk"] = false;
  CHECK(encode() == Ids{260, kUnknown, kUnknown, 261});
  file["model"]["unk_token"] = "<none>";
  CHECK_THAT(error_of(encode), contains("unk_token \"<none>\" is not in the vocabulary"));
}

TEST_CASE("a token's bytes are what it adds to a text, and only a whole text loses its space") {
  Json file = tiny_sentencepiece_file();
  if (GENERATE(false, true)) {
    file["decoder"]["decoders"] =
        Json::parse(R"([{"type": "Metaspace", "replacement": "▁"}, {"type": "ByteFallback"}])");
  }
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  const auto decode = [&](const Ids& ids, DecodeOptions options = {}) {
    return tokenizer.decode(view(ids), options);
  };
  CHECK(tokenizer.bytes(267) == " ab");
  CHECK(tokenizer.bytes(0xE2) == "\xE2");
  CHECK(decode({267, 267}) == "ab ab");
  CHECK(decode({267, 267}, {.continues = true}) == " ab ab");
  CHECK(decode({kBegin, 267}) == "<s> ab");
  CHECK(decode({kBegin, 999, 267}, {.skip_special = true}) == "ab");
  CHECK(decode({0xE2, 0x82, 0xAC, '\n', 0xE2}) == "\u20ac\n\ufffd");
  CHECK(tokenizer.find(" ab") == 267);
  CHECK(tokenizer.find("a") == 260);
  CHECK(tokenizer.find("\n") == '\n');
  CHECK(tokenizer.find("</s>") == kEnd);
  CHECK(!tokenizer.find("<0x0A>"));
  CHECK(!tokenizer.find("▁ab"));
}

TEST_CASE("a reply keeps its leading space unless it opens a turn") {
  const Tokenizer tokenizer = Tokenizer::from_json(tiny_sentencepiece_file());
  const Ids ids{267};
  const auto text = [&](const ReplyOptions& options) {
    return ReplyReader({}, tokenizer, view(ids), options).text(view(ids)).text;
  };
  CHECK(text({}) == "ab");
  CHECK(text({.continues = true}) == " ab");
  CHECK(text({.prefix = Message{"assistant", "ab"}}) == "ab ab");
}

TEST_CASE("a text that continues another gets the ids that it has within the whole") {
  Json file = GENERATE(older_file(), file_with_scheme("always"), file_with_scheme("first"));
  file["added_tokens"][1]["rstrip"] = GENERATE(false, true);
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    // Nothing merges with either of these two ends.
    const std::string before = concat(random_text(random), trial % 2 == 0 ? "</s>" : "語");
    const std::string text = random_text(random);
    Ids ids = tokenizer.encode(before);
    const Ids more = tokenizer.encode(text, {.continues = true, .after = ids.back()});
    ids.insert(ids.end(), more.begin(), more.end());
    CAPTURE(before, text);
    CHECK(ids == tokenizer.encode(before + text));
  }
}

TEST_CASE("plain text gives no special token, although the vocabulary and its merges have it") {
  Json file = GENERATE(older_file(), tiny_sentencepiece_file());
  file["model"]["ignore_merges"] = GENERATE(false, true);
  file["added_tokens"][0]["normalized"] = GENERATE(false, true);
  file["added_tokens"].push_back({{"id", 261}, {"content", "b"}, {"special", true}});
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  std::mt19937 random(2);
  for (int trial = 0; trial < 50; ++trial) {
    const std::string text = trial == 0 ? "<s>" : random_text(random);
    const Ids ids = tokenizer.encode(text, {.special_as_text = true, .continues = true});
    CAPTURE(text);
    CHECK(std::ranges::none_of(ids, [&](Token id) { return tokenizer.is_special(id); }));
    CHECK(tokenizer.decode(view(ids), {.continues = true}) == text);
  }
}

TEST_CASE("the parts' marks follow their text through Prepend and Replace") {
  Json file = older_file();
  file["added_tokens"][0]["normalized"] = true;  // It then matches "▁<s>".
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  const Ids ids = tokenizer.encode_parts({{"<s>  "}, {" <s>  ", true}, {" <s>"}});
  CHECK(pieces(tokenizer, ids) == "<s>/ / / /</s/>/ / /<s>");
}

TEST_CASE("a long text is one word, and takes near-linear time in any number of parts") {
  Json file = older_file();
  file["added_tokens"][0]["normalized"] = true;
  constexpr std::size_t kPairs = 25'000;  // A quadratic step would take many minutes.
  std::vector<TextPart> parts;
  for (std::size_t i = 0; i < kPairs; ++i) {
    parts.insert(parts.end(), {{" ab"}, {" <s>", true}});
  }
  CHECK(Tokenizer::from_json(file).encode_parts(parts).size() == 1 + kPairs * 5);
}

TEST_CASE("steps in an order or a form that we do not implement are refused by name") {
  const auto [place, value, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"/pre_tokenizer/prepend_scheme", R"("last")", "prepend_scheme \"last\""},
      {"/pre_tokenizer/add_prefix_space", "false", "contradicts its prepend_scheme"},
      {"/pre_tokenizer/replacement", R"("__")", "one character"},
      {"/pre_tokenizer", R"({"type": "Sequence", "pretokenizers": [
         {"type": "Metaspace", "replacement": "_"},
         {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}]})",
       "rewritten and cut"},
      {"/normalizer", R"({"type": "Sequence", "normalizers": [{"type": "NFKD"}, {"type": "NFKD"},
         {"type": "Replace", "pattern": {"String": ""}, "content": "123456789"}]})",
       "times as long"},
      {"/normalizer", R"({"type": "Replace", "pattern": {"Regex": "a$"}, "content": ""})",
       "normalizer Replace: the pattern syntax '$'"},
      {"/decoder/decoders/0/pattern", R"({"Regex": "▁"})", "decoder Replace pattern Regex"},
      {"/decoder/decoders/0/content", R"("    ")", "lengthens"},
      {"/decoder/decoders/0/type", R"("Fuse")", "ByteFallback is not supported after"},
      {"/decoder/decoders/2", "null", "Strip is only supported once, after Fuse"},
      {"/decoder/decoders/3/stop", "1", "Strip stop 1"},
  }));
  Json file = tiny_sentencepiece_file();
  file[Json::json_pointer(place)] = Json::parse(value);
  CHECK_THAT(error_of([&] { Tokenizer::from_json(file); }), contains(cause));
}

TEST_CASE("a stage has at most 32 steps") {
  Json file = tiny_sentencepiece_file();
  Json& steps = file["decoder"]["decoders"];
  steps.insert(steps.end(), 28, Json{{"type", "Fuse"}});
  CHECK(shown(file, "a") == " a");
  steps.push_back({{"type", "Fuse"}});
  CHECK_THAT(error_of([&] { Tokenizer::from_json(file); }), contains("more than 32 decoders"));
}

TEST_CASE("a class and its options leave the file's steps, but may add the beginning token") {
  const Scratch folder;
  folder.write("tokenizer.json", older_file().dump());
  const auto encode = [&](const char* kind, Json config) {
    config.update({{"tokenizer_class", kind}, {"bos_token", "<s>"}});
    folder.write("tokenizer_config.json", config.dump());
    return load_tokenizer(folder.path()).encode(" a", {.begin_once = true});
  };
  const Ids bare{259, 266};
  const Ids begun{kBegin, 259, 266};
  CHECK(encode("LlamaTokenizer", {{"add_prefix_space", true}, {"legacy", false}}) == bare);
  CHECK(encode("LlamaTokenizerFast", {{"add_bos_token", true}}) == begun);
  CHECK(encode("TokenizersBackend", {{"add_bos_token", true}}) == bare);
  CHECK(encode("GemmaTokenizer", Json::object()) == begun);
  CHECK(encode("GemmaTokenizer", {{"add_bos_token", false}}) == bare);
  const Json contradiction = {{"add_prefix_space", false}};
  CHECK_THAT(error_of([&] { encode("LlamaTokenizer", contradiction); }),
             contains("add_prefix_space = false contradicts tokenizer.json"));
}

}  // namespace cohort::test::sentencepiece
