#include "cohort/text/tokenizer.hpp"

#include <chrono>
#include <future>
#include <random>

#include "cohort/text/folder.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "text/tiny_tokenizer.hpp"

namespace cohort::test {

using Tokens = std::vector<Token>;

std::string cut(const Json& file, std::string_view text, EncodeOptions options = {}) {
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  return pieces(tokenizer, tokenizer.encode(text, options));
}

/// The tiny file with `step` as its pre-tokenizer.
Json file_split_by(const Json& step) {
  Json file = tiny_file();
  file["pre_tokenizer"]["use_regex"] = false;
  file["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", {step, file["pre_tokenizer"]}}};
  return file;
}

Json file_with_pattern(const std::string& pattern) {
  return file_split_by(
      {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}});
}

TEST_CASE("merges apply by rank, and then from the left") {
  Json file = tiny_file();
  CHECK(cut(file, "abc") == "a/bc");
  CHECK(cut(file, "aaaaaaa") == "aaaa/aa/a");
  CHECK(cut(file, "aab  a") == "a/ab/ / a");
  CHECK(cut(file, "").empty());

  file["model"]["merges"] = Json::parse(R"([["a", "b"], ["b", "c"], ["ab", "c"]])");
  CHECK(cut(file, "abcbc") == "abc/bc");
}

TEST_CASE("ignore_merges takes a whole word from the vocabulary") {
  Json file = tiny_file();
  file["model"]["ignore_merges"] = true;
  CHECK(cut(file, "abc,abcd") == "abc/,/a/bc/d");
}

TEST_CASE("a byte without a token is dropped, and its neighbours merge") {
  Json file = tiny_file();
  file["added_tokens"].clear();
  file["model"]["vocab"].erase("x");
  CHECK(cut(file, "axb") == "ab");
  file["model"]["unk_token"] = "a";
  CHECK(cut(file, "cxxc") == "c/aa/c");
}

TEST_CASE("pre-tokenizers keep merges inside words") {
  CHECK(cut(file_split_by({{"type", "Digits"}, {"individual_digits", true}}), "  12") == "  /1/2");
  CHECK(cut(file_split_by({{"type", "Digits"}, {"individual_digits", false}}), "  12") == "  /12");
  CHECK(cut(file_with_pattern("b"), "aabcaa") == "aa/b/c/aa");
  CHECK(cut(file_with_pattern("x*"), "aab") == "a/a/b");
  // U+180E is no white space, although PCRE2 has it so.
  CHECK(cut(file_with_pattern(R"(\s+(?!\S))"), "  \u180e") == " / /\xE1/\xA0/\x8E");
}

TEST_CASE("a split removes, isolates or merges its matches, or what lies between them") {
  const auto [behavior, matches, between] = GENERATE(table<std::string, std::string, std::string>({
      {"Removed", " /b", "a/a"},
      {"Isolated", " /a/a/b", " /a/a/b"},
      {"MergedWithPrevious", " a/a/b", " /a/ab"},
      {"MergedWithNext", " /a/ab", " a/a/b"},
      {"Contiguous", " /aa/b", " /aa/b"},
  }));
  Json step = {{"type", "Split"}, {"pattern", {{"String", "a"}}}, {"behavior", behavior}};
  CHECK(cut(file_split_by(step), " aab") == matches);
  step["invert"] = true;
  CHECK(cut(file_split_by(step), " aab") == between);
  step["pattern"]["String"] = ".";  // A string is no expression.
  CHECK(cut(file_split_by(step), "aa") == (behavior == "Removed" ? "" : "aa"));
}

TEST_CASE("ByteLevel's prefix space opens a text and follows added tokens") {
  Json file = tiny_file();
  file["pre_tokenizer"]["add_prefix_space"] = true;
  CHECK(cut(file, "a<think>a<think> a") == " a/<think>/ a/<think>/ a");
  CHECK(cut(file, "a<think>a", {.continues = true}) == "a/<think>/ a");
}

TEST_CASE("NFC composes, and orders marks") {
  Json file = tiny_file();
  const Tokenizer plain = Tokenizer::from_json(file);
  file["normalizer"] = {{"type", "NFC"}};
  const Tokenizer nfc = Tokenizer::from_json(file);
  CHECK(nfc.encode("e\u0301") != plain.encode("e\u0301"));
  CHECK(nfc.encode("e\u0301 \u212b") == plain.encode("\u00e9 \u00c5"));
  CHECK(nfc.encode("d\u0307\u0323") == plain.encode("\u1e0d\u0307"));
  CHECK(nfc.encode("\u1100\u1161\u11a7") == plain.encode("\uac00\u11a7"));
  for (const auto& [form, text] : {std::pair{"NFD", "e\u0301\ufb01"}, std::pair{"NFKC", "\u00e9fi"},
                                   std::pair{"NFKD", "e\u0301fi"}}) {
    file["normalizer"]["type"] = form;
    CHECK(Tokenizer::from_json(file).encode("\u00e9\ufb01") == plain.encode(text));
  }
}

TEST_CASE("added tokens are matched leftmost and longest, with their flags") {
  Json file = tiny_file();
  file["normalizer"] = {{"type", "NFC"}};
  add_token(file, "<l>", {{"lstrip", true}});
  add_token(file, "<r>", {{"rstrip", true}});
  add_token(file, "<r>!", Json::object());
  add_token(file, "[\u0107]", {{"normalized", true}});
  CHECK(cut(file, "a<|im_end|><|im_<think>") == "a/<|im_end|>/</|/i/m/_/<think>");
  CHECK(cut(file, "a\u2003 <l> b <r>\n c<r>! d") == "a/<l>/ /b/ /<r>/c/<r>!/ /d");
  CHECK(Tokenizer::from_json(file).encode("[c\u0301]").size() == 1);
  CHECK(cut(file, "<|eot_id|><think>", {.special_as_text = true}) == "</|/e/o/t/_/i/d/|/>/<think>");
}

TEST_CASE("a token is found in the white space that another strips") {
  Json file = tiny_file();
  add_token(file, "<r>", {{"rstrip", true}});
  add_token(file, "\n", Json::object());
  add_token(file, "\t", {{"rstrip", true}});
  CHECK(cut(file, "<r> \n b") == "<r>/\n/ /b");
  CHECK(cut(file, "<r> \t \t b") == "<r>/\t/\t/b");
}

TEST_CASE("a special token that is matched after NFC stays text where it must") {
  Json file = tiny_file();
  file["normalizer"] = {{"type", "NFC"}};
  add_token(file, "<n>", {{"special", true}, {"normalized", true}});
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  const Tokens tokens = tokenizer.encode_parts(
      {{"\u212a\u212a<n>", false}, {"<n>\u212a\u212a", true}, {"<n>", false}});
  CHECK(pieces(tokenizer, tokens) == "K/K/<n>/</n/>/K/K/<n>");
  CHECK(tokenizer.encode_parts({{"e", false}, {"\u0301<n>", true}}) ==
        tokenizer.encode("\u00e9<n>", {.special_as_text = true}));
}

TEST_CASE("a pattern that Oniguruma reads differently is refused") {
  for (const char* pattern :
       {R"(\p{Han})", R"([\p{Hiragana}])", R"(\pL)", "a{2}?", "a(?i)b|c", "(?im:a.)", "(?s).",
        R"((?i:a|([\p{Lu}])))", "(?i:sS)", "(?i)st", "(?i:\u00df)", "[]a]", "(*ANY)a"}) {
    CAPTURE(pattern);
    CHECK_THAT(error_of([&] { cut(file_with_pattern(pattern), "a"); }), contains("pattern syntax"));
  }
  for (const char* pattern :
       {R"((?i:'s|'t|'ll)|\p{Lu}?ss)", "'(?i:[sdmt]|ll)", "(?i)b", "b{1,2}?"}) {
    CHECK(cut(file_with_pattern(pattern), "aa") == "aa");
  }
}

TEST_CASE("the post-processor's tokens are added on request only") {
  Json file = tiny_file();
  file["post_processor"] = Json::parse(R"({"type": "Sequence", "processors": [
    {"type": "ByteLevel"},
    {"type": "TemplateProcessing",
     "single": [{"SpecialToken": {"id": "B"}}, {"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "E"}}],
     "special_tokens": {"B": {"ids": [267]}, "E": {"ids": [270]}}}]})");
  CHECK(cut(file, "ab") == "ab");
  CHECK(cut(file, "ab", {.add_special = true}) == "<|begin_of_text|>/ab/<|eot_id|>");
}

TEST_CASE("decoding gives valid UTF-8, and passes over ids without a token") {
  const Tokenizer tokenizer = Tokenizer::from_json(tiny_file());
  const auto decode = [&](const Tokens& tokens, DecodeOptions options = {}) {
    return tokenizer.decode(view(tokens), options);
  };
  CHECK(decode({0xE2, 0x82, 0xAC}) == "\u20ac");
  CHECK(decode({0xE2, 0x82, 'a', 0xF0, 0x9F}) == "\ufffda\ufffd");
  CHECK(decode({0xED, 0xA0, 0x80, 0xC0}) == "\ufffd\ufffd\ufffd\ufffd");
  CHECK(decode({257, 266, 271, -1, 272}) == "ab<|im_end|><think>");
  CHECK(decode({257, 266, 271}, {.skip_special = true}) == "ab<think>");
  CHECK(tokenizer.size() == 272);
  CHECK(tokenizer.bytes(272).empty());
  CHECK(tokenizer.find(" a") == 260);
  CHECK(tokenizer.find("<|im_end|>") == 266);
  CHECK(!tokenizer.find("<|im_end|>a"));
}

TEST_CASE("decoding undoes encoding, on several threads at once") {
  const Tokenizer tokenizer = Tokenizer::from_json(tiny_file());
  const auto failures = [&](unsigned seed) {
    const char* const units[] = {"a",  "b",  "c",    " ",          "\n", "12",
                                 "'s", "語", "🙂", "<|im_end|>", "<|"};
    std::mt19937 random(seed);
    int count = 0;
    for (int trial = 0; trial < 300; ++trial) {
      std::string text;
      while (random() % 30 != 0) {
        text += units[random() % std::size(units)];
      }
      const Tokens tokens = tokenizer.encode(text);
      count += tokenizer.decode(view(tokens)) == text ? 0 : 1;
    }
    return count;
  };
  auto other = std::async(std::launch::async, failures, 1);
  CHECK(failures(2) == 0);
  CHECK(other.get() == 0);
}

TEST_CASE("invalid UTF-8 is refused with its place") {
  const Tokenizer tokenizer = Tokenizer::from_json(tiny_file());
  const std::string text = GENERATE("ab\xE9", "ab\xC0\x80", "ab\xED\xA0\x80", "ab\xF4\x90\x80\x80");
  CHECK_THAT(error_of([&] { tokenizer.encode(text); }), contains("not valid UTF-8 at byte 2"));
}

TEST_CASE("a megabyte of one word takes near-linear time") {
  Json file = file_with_pattern(R"(\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s*[\r\n]+|\s+(?!\S)|\s+)");
  file["normalizer"] = {{"type", "NFC"}};
  const Tokenizer tokenizer = Tokenizer::from_json(file);
  const auto [unit, per_unit] = GENERATE(table<std::string, std::size_t>(
      {{"aaaa", 1}, {"    ", 2}, {"1111", 4}, {"<|im", 4}, {"\u0301\u0323", 4}}));
  constexpr std::size_t kUnits = 250'000;
  std::string text;
  for (std::size_t i = 0; i < kUnits; ++i) {
    text += unit;
  }
  const auto start = std::chrono::steady_clock::now();
  CHECK(tokenizer.encode(text).size() == kUnits * per_unit);
  // A quadratic step would take many minutes.
  CHECK(std::chrono::steady_clock::now() - start < std::chrono::seconds(60));
}

TEST_CASE("what we do not implement is refused by name") {
  const auto [place, value, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"/version", R"("2.0")", "version"},
      {"/model/type", R"("Unigram")", "Unigram"},
      {"/model/dropout", "0.1", "dropout"},
      {"/model/continuing_subword_prefix", R"("##")", "continuing_subword_prefix"},
      {"/model/end_of_word_suffix", R"("</w>")", "end_of_word_suffix"},
      {"/normalizer", R"({"type": "Sequence", "normalizers": [{"type": "Nmt"}]})", "Nmt"},
      {"/pre_tokenizer", R"({"type": "Whitespace"})", "Whitespace"},
      {"/pre_tokenizer", "null", "without ByteLevel"},
      {"/pre_tokenizer/pretokenizers/0/behavior", R"("Dropped")", "Dropped"},
      {"/pre_tokenizer/pretokenizers/0/invert", "1", "invert"},
      {"/pre_tokenizer/pretokenizers/0/pattern/Regex", R"("a$")", "'$'"},
      {"/pre_tokenizer/pretokenizers/0/pattern/Regex", R"("\\w")", "'\\w'"},
      {"/pre_tokenizer/pretokenizers/0/pattern/Regex", R"("a{1,3}+")", "'}+'"},
      {"/pre_tokenizer/pretokenizers/0/pattern/Regex", R"("(a")", "not a regular expression"},
      {"/post_processor", R"({"type": "BertProcessing"})", "BertProcessing"},
      {"/decoder/type", R"("WordPiece")", "WordPiece"},
      {"/decoder/type", R"("Fuse")", "a decoder without ByteLevel"},
      {"/decoder", "null", "without a decoder"},
      {"/added_tokens/0/single_word", "true", "single_word"},
      {"/added_tokens/0/id", "300", "its id is 300"},
      {"/model/vocab/ab", "5", "two tokens have the id 5"},
      {"/model/vocab/ab", "4000000000", "the id of token 'ab'"},
      {"/model/merges/0", R"("b q")", "needs the token 'bq'"},
      {"/model/merges/0", R"(["b", "c", "d"])", "not two tokens"},
      {"/added_tokens", "{}", "must be a list"},
      {"/model/merges", "7", "malformed"},
  }));
  Json file = file_with_pattern("a");
  file[Json::json_pointer(place)] = Json::parse(value);
  const std::string message = error_of([&] { Tokenizer::from_json(file, "mine.json"); });
  CHECK_THAT(message, contains("mine.json: ") && contains(cause));
}

TEST_CASE("a damaged file gives an error that names it, or a tokenizer that works") {
  const Scratch scratch;
  const Json whole = GENERATE(file_with_pattern("a+"), tiny_sentencepiece_file());
  CHECK_THAT(error_of([&] { load_tokenizer(scratch.path()); }), contains("tokenizer.json"));
  scratch.write("tokenizer.json", whole.dump().substr(0, 900));
  CHECK_THAT(error_of([&] { load_tokenizer(scratch.path()); }),
             contains("tokenizer.json: not valid JSON"));

  const Json leaves = whole.flatten();
  const Json values = Json::parse(R"([null, true, -1, 1.5, "", [], [[]], {"a": {}}])");
  std::mt19937 random(1);
  for (const auto& leaf : leaves.items()) {
    for (Json::json_pointer place(leaf.key()); !place.empty(); place = place.parent_pointer()) {
      Json file = whole;
      file[place] = values[random() % values.size()];
      try {
        const Tokenizer tokenizer = Tokenizer::from_json(file, "mine.json");
        CHECK(!tokenizer.encode("ab <think>").empty());
      } catch (const InputError& error) {
        CHECK_THAT(error.what(), contains("mine.json: "));
      }
    }
  }
}

TEST_CASE("a folder's configuration may hold more added tokens") {
  const Scratch folder;
  folder.write("tokenizer.json", tiny_file().dump());
  CHECK(load_tokenizer(folder.path()).size() == 272);
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {
    "271": {"content": "<think>"}, "272": {"content": "</think>", "special": false}}})");
  CHECK(load_tokenizer(folder.path()).encode("<think></think>") == Tokens{271, 272});
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {"x": 1}})");
  CHECK_THAT(error_of([&] { load_tokenizer(folder.path()); }), contains("tokenizer_config.json"));
}

TEST_CASE("a folder's configuration has the last word on an added token's flags") {
  const Scratch folder;
  folder.write("tokenizer.json", tiny_file().dump());
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {
    "266": {"content": "<|im_end|>", "special": false},
    "271": {"content": "<think>", "special": true, "rstrip": true},
    "272": {"content": "a<th"}}})");
  const Tokenizer tokenizer = load_tokenizer(folder.path());
  CHECK(tokenizer.encode("a<think> b") == Tokens{'a', 271, 'b'});
  CHECK(tokenizer.is_special(266));
  CHECK(tokenizer.is_special(271));
}

TEST_CASE("the tokens that a folder names are special, and new ones take the next ids") {
  const Scratch folder;
  folder.write("tokenizer.json", tiny_file().dump());
  const std::string name = GENERATE("tokenizer_config.json", "special_tokens_map.json");
  folder.write(name, R"({"additional_special_tokens": ["<x>"], "pad_token": "<p>", "unk_token": "!",
    "bos_token": null, "eos_token": {"content": "<e>", "lstrip": true}, "own_token": "<think>"})");
  const Tokenizer tokenizer = load_tokenizer(folder.path());
  const Tokens tokens = tokenizer.encode("a <e><p><x>!<think>");
  CHECK(tokens == Tokens{'a', 272, 273, 274, '!', 271});
  CHECK(tokenizer.decode(view(tokens), {.skip_special = true}) == "a");
}

TEST_CASE("the older files of tokens count only without added_tokens_decoder") {
  const Scratch folder;
  Json file = tiny_file();
  file.erase("added_tokens");
  folder.write("tokenizer.json", file.dump());
  folder.write("added_tokens.json", R"({"<a>": 266, "<b>": 265})");
  folder.write("special_tokens_map.json", R"({"pad_token": "<p>"})");
  CHECK(load_tokenizer(folder.path()).encode("<a><b><p>") == Tokens{266, 265, 267});
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder": {}})");
  CHECK(load_tokenizer(folder.path()).size() == 265);
}

TEST_CASE("added tokens may go on from the highest id of a vocabulary with gaps") {
  Json file = tiny_file();
  file["model"]["vocab"]["<z>"] = 300;
  file["added_tokens"] =
      Json::parse(R"([{"id": 300, "content": "<z>"}, {"id": 301, "content": "<y>"}])");
  CHECK(Tokenizer::from_json(file).encode("<z><y>") == Tokens{300, 301});
}

TEST_CASE("a Tekken vocabulary gets its own pattern in the place of GPT-4's") {
  const Scratch folder;
  Json file = file_with_pattern(R"((?i:'s|'t)|\p{N}{1,3})");
  folder.write("tokenizer.json", file.dump());
  CHECK(load_tokenizer(folder.path()).encode("12").size() == 1);
  file["added_tokens"].clear();
  for (Json& id : file["model"]["vocab"]) {
    id = id.get<int>() + 1000;
  }
  file["model"]["vocab"]["[INST]"] = 3;
  folder.write("tokenizer.json", file.dump());
  CHECK(load_tokenizer(folder.path()).encode("12").size() == 2);
  folder.write("tokenizer_config.json", R"({"fix_mistral_regex": false})");
  CHECK(load_tokenizer(folder.path()).encode("12").size() == 1);
}

TEST_CASE("an option of the configuration that would change ids is refused") {
  const Scratch folder;
  folder.write("tokenizer.json", tiny_file().dump());
  const Json options = Json::parse(R"({"split_special_tokens": true, "add_prefix_space": true,
    "fast_tokenizer_files": ["tokenizer.4.json"], "own_token": "<new>", "eos_token": 2})");
  for (const auto& item : options.items()) {
    folder.write("tokenizer_config.json", Json{{item.key(), item.value()}}.dump());
    CHECK_THAT(error_of([&] { load_tokenizer(folder.path()); }), contains(item.key()));
  }
  folder.write("tokenizer_config.json",
               R"({"add_prefix_space": true, "tokenizer_class": "PreTrainedTokenizerFast"})");
  CHECK(load_tokenizer(folder.path()).encode("a") == Tokens{'a'});
}

}  // namespace cohort::test
