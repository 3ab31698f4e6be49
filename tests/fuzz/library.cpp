// The fuzz targets of the library's parsers.
#include "cohort/data/load.hpp"
#include "cohort/data/prompts.hpp"
#include "cohort/io/experiences.hpp"
#include "cohort/io/safetensors.hpp"
#include "cohort/rollout/calculator.hpp"
#include "cohort/rollout/math_reward.hpp"
#include "cohort/rollout/rewards/countdown_reward.hpp"
#include "cohort/rollout/rewards/text_rewards.hpp"
#include "cohort/text/chat.hpp"
#include "cohort/text/replies/built_in.hpp"
#include "cohort/text/streaming.hpp"
#include "fuzz/target.hpp"
#include "support/scratch.hpp"
#include "text/tiny_folder.hpp"

namespace cohort::fuzz {
namespace {

using Seeds = std::vector<std::string>;

std::filesystem::path as_file(std::string_view bytes) {
  static const test::Scratch scratch;
  return scratch.write("input", bytes);
}

void safetensors(std::string_view bytes) {
  const Safetensors file(as_file(bytes));
  for (const std::string& name : file.names()) {
    expect(file.read<double>(name).size() <= bytes.size(), "a tensor lies within its file");
  }
}

Seeds safetensors_seeds() {
  const std::filesystem::path path = as_file("");
  write_safetensors(path,
                    {safetensors_entry("a", {2, 3}, [] { return std::vector<float>(6, 1); }),
                     safetensors_entry("b", {2}, [] { return std::vector<bf16>(2); }),
                     safetensors_entry("c", {0, 4}, [] { return std::vector<f16>(); })},
                    {{"format", "pt"}});
  return {read_file(path)};
}

// Changes to a small tokenizer.json, as a JSON merge patch, and a text for the result. A key
// "sentencepiece" chooses the file of that kind.
void tokenizer(std::string_view bytes) {
  static const Json kFile = test::tiny_file();
  static const Json kSentencePiece = test::tiny_sentencepiece_file();
  static const Tokenizer kPlain = Tokenizer::from_json(kFile);
  const auto [patch, text] = halves(bytes);
  const std::vector<Token> tokens = kPlain.encode(text);
  expect(kPlain.decode(view(tokens)) == text, "decoding undoes encoding");
  const Json changes = parse_json(patch, "the patch");
  Json file = changes.contains("sentencepiece") ? kSentencePiece : kFile;
  file.merge_patch(changes);
  const Tokenizer changed = Tokenizer::from_json(file);
  const std::vector<Token> others = changed.encode(text, {.add_special = true});
  changed.decode(view(others));
  const std::vector<Token> rest =
      changed.encode_parts({{"<s>"}, {std::string(text), true}},
                           {.continues = true, .after = others.empty() ? 0 : others[0]});
  const std::string decoded = changed.decode(view(rest), {.continues = true});
  expect(detail::repair_utf8(decoded) == decoded, "decoding gives valid UTF-8");
}

Seeds tokenizer_seeds() {
  const std::string text = "<|im_start|>abc  aaaa's 12\n\ne\u0301 <think> \U0001F600";
  return {joined(R"({"normalizer":{"type":"NFC"},"model":{"ignore_merges":true,"vocab":{"ab":257},
                     "merges":[["a","b"],["ab","c"]]}})",
                 text),
          joined(R"({"added_tokens":[{"id":265,"content":"<think>","special":false,"lstrip":true,
                     "rstrip":true,"normalized":true,"single_word":false}]})",
                 text),
          joined(R"({"pre_tokenizer":{"type":"Sequence","pretokenizers":[{"type":"Digits",
                     "individual_digits":true},{"type":"Split","behavior":"Isolated","invert":false,
                     "pattern":{"Regex":"\\p{L}+|\\s+(?!\\S)|\\s"}},{"type":"ByteLevel",
                     "add_prefix_space":false,"use_regex":false}]}})",
                 text),
          joined(R"({"post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":
                     {"id":"s"}},{"Sequence":{"id":"A"}}],"special_tokens":{"s":{"ids":[267]}}}})",
                 text),
          joined(R"({"sentencepiece":1,"pre_tokenizer":null,"normalizer":{"type":"Sequence",
                     "normalizers":[{"type":"NFKC"},{"type":"Prepend","prepend":"▁"},{"type":
                     "Replace","pattern":{"Regex":"\\A +| "},"content":"▁"}]},"added_tokens":[{"id":257,
                     "content":"<s>","special":true,"normalized":true,"rstrip":true}]})",
                 text),
          joined(R"({"sentencepiece":1,"pre_tokenizer":{"split":true,"prepend_scheme":"always"},
                     "decoder":{"type":"Metaspace","replacement":"▁"},"model":{"byte_fallback":false,
                     "unk_token":"<unk>","fuse_unk":false}})",
                 text),
          joined(R"({"sentencepiece":1,"pre_tokenizer":{"type":"Split","pattern":{"String":" "},
                     "behavior":"MergedWithPrevious","invert":true}})",
                 text)};
}

struct Bytes {
  std::string all;
  void write(std::string_view more) { all += more; }
};

std::string binary_form(const std::vector<Experience>& rows) {
  Bytes bytes;
  detail::write_binary_experiences(bytes, rows);
  return bytes.all;
}

void experiences(std::string_view bytes) {
  for (const Experience& row : read_experiences(as_file(bytes))) {
    const std::string binary = binary_form({row});
    expect(binary_form(detail::read_binary_experiences(binary, "again")) == binary,
           "a row that was read can be stored and read again");
  }
}

Seeds experience_seeds() {
  const std::string text =
      R"({"version":1,"batch":2,"task":"a","run":1,"step":0,"tokens":[1,2,3],"prompt_length":1,)"
      R"("reward":0.5,"action_mask":[1,0],"logprobs":[-0.5,NaN],"info":{"k":[1,null,"é"]}})"
      "\n"
      R"({"task":7,"run":0,"step":1,"tokens":[4,5],"prompt_length":1,"placeholder":true})";
  return {text, binary_form(read_experiences(as_file(text)))};
}

void tables(std::string_view bytes) {
  read_rows(as_file(bytes));
}

Seeds table_seeds() {
  return {"prompt,answer\r\n\"a, \"\"b\"\"\nc\",1\r\nd,\"[1, 2]\"\r\n",
          "\xEF\xBB\xBFsep=;\nquestion;answer\nx;1,5\n\ny;2\n",
          "prompt\tanswer\na\t1\n",
          std::string("\xFF\xFEp\0,\0a\0\n\0x\0,\0y\0\n\0", 18),
          R"({"data": [{"prompt": "a", "answer": 1}, {"prompt": "b"}]})",
          "{\"prompt\": \"a\"}\n\n{\"messages\": [{\"role\": \"user\", \"content\": \"b\"}]}\n"};
}

// Rows in any layout, from their file to their tokens.
void rows(std::string_view bytes) {
  static const test::Scratch kScratch;
  static RowEncoder encoder(test::write_text_folder(kScratch, "model", "qwen3"));
  for (const Row& row : load_dataset(as_file(bytes)).to_vector()) {
    const Experience example =
        row.fields.contains("rejected") ? encoder.pair(row)[1] : encoder.example(row);
    expect(example.response_length() > 0 && example.acted(0), "an example trains a token");
  }
}

Seeds row_seeds() {
  const std::string chat =
      R"({"system":"s","messages":[{"role":"user","content":[{"type":"text","text":"q"}]},)"
      R"({"role":"assistant","content":"a é","reasoning":"t","train_detail":[{"begin_offset":2,)"
      R"("end_offset":2,"train":true}],"tool_calls":[{"id":"c","name":"f","arguments":)"
      R"({"x":null}}]},{"role":"tool","tool_call_id":"c","content":4}],"response":"r",)"
      R"("tools":[{"name":"f","parameters":{"properties":{"x":null,"y":{"type":"null"}}}}]})";
  const std::string pair =
      R"({"prompt":"q","chosen":[{"from":"human","value":"q"},{"from":"gpt","value":"a"}],)"
      R"("rejected":{"from":"gpt","value":"b"},"history":[["c","d"]],"enable_thinking":0})";
  const std::string question =
      R"({"question":"q","context":["c"],"choices":{"text":["x","y"],"label":["A","B"]},)"
      R"("answer":1,"output":"r<|im_end|>"})";
  return {chat,
          pair,
          question,
          R"({"input_ids":[1,2,3],"labels":[-100,3,4],"attention_mask":[1,1,1],"score":NaN})",
          R"({"segments":[{"label":false,"text":"a"},{"label":true,"text":"b"}]})",
          R"({"chosen":"Human: q\nAssistant: a","rejected":"Human: q\nAssistant: b"})"};
}

void tool_calls(std::string_view bytes) {
  static const Tokenizer kTokenizer = Tokenizer::from_json(test::tiny_file());
  for (const char* format : {"qwen3", "llama3.1"}) {
    const ChatRenderer chat(kTokenizer, format);
    const Message reply = chat.parse_reply(detail::repair_utf8(bytes));
    for (const ToolCall& call : reply.tool_calls) {
      expect(!call.error.empty() || call.arguments.is_object(), "a sound call has arguments");
    }
    chat.render({{.role = "user", .content = "a"}, reply}, {.add_generation_prompt = false});
  }
}

Seeds tool_call_seeds() {
  return {R"(<think>a</think>b<tool_call>{"name":"f","arguments":{"x":[1.5,"</"]}}</tool_call>c)",
          R"(<tool_call>{"function":{"name":"f","arguments":"{\"x\":1e20}"}}</tool_call>)",
          R"({"name": "f", "parameters": {"x": null}})"};
}

// A response template, and a reply.
void replies(std::string_view bytes) {
  static const Tokenizer kTokenizer = Tokenizer::from_json(test::tiny_file());
  const auto [settings, text] = halves(bytes);
  const std::vector<Token> tokens = kTokenizer.encode(text);
  const View<const Token> reply = view(tokens);
  const ReplyReader reader(ReplySyntax(parse_json(settings, "the template")), kTokenizer,
                           reply.slice(0, reply.size() % 16), {.tools = detail::sample_tools()});
  const TurnText turn = reader.text(reply);
  expect(turn.owners.size() == turn.text.size(), "each byte of a turn has its token");
  ReplyStream stream(reader);
  std::string content = stream.next(reply.slice(0, reply.size() / 2), false).content;
  content += stream.next(reply, true).content;
  expect(content == ReplyStream(reader).next(reply, true).content, "a stream adds up");
}

Seeds reply_seeds() {
  Seeds seeds;
  for (const Json& settings : Json::parse(detail::kReplySyntaxes)) {
    seeds.push_back(joined(
        settings.dump(),
        R"([THINK]a[/THINK]b<|tool_call>call:f{a:<|"|>é<|"|>}<tool_call|><function_calls>f(a='\'', )"
        "b=[None])</function_calls><tool_call><function=look_up><parameter=count>2</parameter>"
        R"(</tool_call>[TOOL_CALLS]f[ARGS]{"a":1}<|im_end|>)"));
  }
  seeds.push_back(joined(
      R"({"start_anchor":"a","fields":{"content":{"close_pattern":"!|$"},"tool_calls":{"open":"@",)"
      R"("content":"kv-lines","content_args":{"value_parser":{"name":"int"}},)"
      R"("transform":[{"name":"f","arguments":"{content}"}]}}})",
      "ab! c@d: 1\ne: 2"));
  return seeds;
}

// A template, and a text that it is given. Its limits are low, so that reaching them is quick.
void jinja(std::string_view bytes) {
  namespace engine = detail::jinja;
  const auto [source, given] = halves(bytes);
  const std::string text = detail::repair_utf8(given);
  const OrderedJson message = {{"role", "user"}, {"content", text}, {text, {1, 2.5, nullptr}}};
  const OrderedJson variables = {{"text", text}, {"messages", {message, message}}};
  const engine::Text out = engine::Template(source, "the template")
                               .render(*engine::from_json(variables, 1).contents, "2024-07-26",
                                       {.steps = 100'000, .bytes = 4 << 20});
  std::size_t end = 0;
  for (const engine::Text::Run& run : out.runs()) {
    expect(run.begin == std::exchange(end, run.end), "the runs of origins leave no gap");
    expect(detail::repair_utf8(out.bytes(run)) == out.bytes(run), "a run has whole characters");
  }
  expect(end == out.size(), "every byte has an origin");
}

Seeds jinja_seeds() {
  const auto cases = read_json(COHORT_FIXTURES "/jinja.json");
  const std::string names = "{% set word, odd, rows, schema = text, text, messages, messages[0] %}";
  Seeds seeds = {joined(detail::find_named_template("qwen3")->text(), "a</think>b"),
                 joined("{{ strftime_now('%-d %b %Y') }}", "")};
  for (const Json& one : cases.at("cases")) {
    const std::string seed = joined(names + one[0].get<std::string>(), " Añb語 ");
    try {
      jinja(seed);
      seeds.push_back(seed);
    } catch (const InputError&) {  // a seed must be sound
      continue;
    }
  }
  return seeds;
}

// A row's answer, and a reply.
void answers(std::string_view bytes) {
  const auto [answer, reply] = halves(bytes);
  const Json row = {{"answer", detail::repair_utf8(answer)}};
  for (const RewardResult& result :
       {MathReward{}(row, reply), ExactMatchReward{.ignore_case = true}(row, reply),
        CountdownReward{}({{"nums", {2, 3, 4}}, {"target", 20}}, reply), FormatReward{}(row, reply),
        RepetitionReward{}(row, reply)}) {
    expect(result.value ? std::abs(*result.value) <= 1 : !result.failure.empty(),
           "a reward is at most 1, or says why there is none");
  }
  calculator().call({{"expression", detail::repair_utf8(answer)}});
}

Seeds answer_seeds() {
  return {joined("1/2", R"(so \boxed{\dfrac{1}{2}})"),
          joined("(2 + 3) * 4", "<think>a</think><answer>(2+3)*4 = 20</answer>"),
          joined("1/4", "</think>Answer: $0 < x \\le {2 \\over 2}$ (or 3), since"),
          joined("14", "The answer is B. Or maybe \\boxed{\\text{(C)}}"),
          joined("1000.5", "#### $1,000.50 or 1e3"),
          joined("-3", R"(\boxed{(2\sqrt{8}, 1\frac12, \pi/3, \text{5\%})})")};
}

}  // namespace

std::vector<Target> library_targets() {
  return {{"safetensors", safetensors, safetensors_seeds},
          {"tokenizer", tokenizer, tokenizer_seeds},
          {"experiences", experiences, experience_seeds},
          {"tables", tables, table_seeds},
          {"tool_calls", tool_calls, tool_call_seeds},
          {"replies", replies, reply_seeds},
          {"jinja", jinja, jinja_seeds},
          {"answers", answers, answer_seeds},
          {"rows", rows, row_seeds}};
}

}  // namespace cohort::fuzz
