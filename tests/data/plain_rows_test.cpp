// Rows that take no chat template: their beginnings, their ends and their masks.
#include "data/rows.hpp"

namespace cohort::test {

TEST_CASE("a text has its beginning token once, and in training its end token") {
  for (const std::string text : {"x", "<|begin_of_text|>x"}) {
    CHECK(asked("{'text': '" + text + "'}") == "<|begin_of_text|>x");
    for (const std::string end : {"", "<|im_end|>"}) {
      CHECK(learnt(concat("{'text': '", text, end, "'}")) == "<|begin_of_text|>«x<|im_end|>»");
      CHECK(learnt(concat("{'text': '", text, "', 'completion': ' y", end, "'}")) ==
            "<|begin_of_text|>x« y<|im_end|>»");
    }
  }
  CHECK(learnt("{'text': 'x<|im_end|>\\n'}") == "<|begin_of_text|>«x<|im_end|>\n»");
  CHECK(learnt("{'text': 'Tool f. x', 'tools': $TOOLS}") ==
        "<|begin_of_text|>«Tool f. x<|im_end|>»");
}

TEST_CASE("a base model ends its texts and its turns with the token at which it stops") {
  const Scratch scratch;
  const auto base = write_text_folder(scratch, "base");
  RowEncoder plain(base);
  CHECK(marked(plain.tokenizer(), plain.example(loaded("{'text': 'x'}"))) ==
        "<|begin_of_text|>«x<|endoftext|>»");
  RowEncoder chat(base, {.renderer = "chatml"});
  CHECK(marked(chat.tokenizer(), chat.example(loaded("{'messages': [$Q, $R, $Q2, $R2]}"))) ==
        asking("q") + "«r<|endoftext|>»\n" + asking("q2") + "«r2<|endoftext|>»");
}

TEST_CASE("layouts of the tokens that are trained") {
  const std::string ids = "'input_ids': [119, 120, 121, 122], ";
  for (const std::string& row : std::vector<std::string>{
           "'tokens': [119, 120, 121, 122], 'loss_mask': [0, 0, 1, 1]",
           ids + "'labels': [-100, -100, 121, 122]", ids + "'completion_mask': [0, 0, 1, 1]",
           ids + "'assistant_masks': [false, false, true, true]",
           ids + "'completion_mask': [0, 1, 1, 1], 'assistant_masks': [1, 0, 1, 1]",
           "'input_ids': [119, 120, 121], 'labels': [-100, 121, 122]",
           "'input_ids': '[119, 120, 121, 122]', 'labels': '[-100, -100, 121, 122]'",
           concat("'input_ids': [0, 119, 120, 121, 122, 0], 'attention_mask': [0, 1, 1, 1, 1, 0], ",
                  "'position_ids': [0, 0, 1, 2, 3, 0], 'loss_mask': [0, 0, 0, 1, 1, 0]")}) {
    INFO(row);
    CHECK(learnt("{" + row + "}") == "wx«yz»");
  }
  CHECK(learnt("{" + ids + "'labels': [-100, 120, -100, 122]}") == "w«x»y«z»");
  CHECK(learnt("{" + ids + "'labels': 1}") == "w«xyz»");
}

TEST_CASE("axolotl's segments are trained as they are labelled") {
  CHECK(learnt("{'segments': [{'label': false, 'text': 'w'}, {'label': true, 'text': 'x'}, "
               "{'label': false, 'text': 'y'}, {'label': true, 'text': 'z<|im_end|>'}]}") ==
        "<|begin_of_text|>w«x»y«z<|im_end|>»");
}

TEST_CASE("a tokenizer that opens a text with a space adds none to its response or its segments") {
  const Scratch scratch;
  scratch.write("tokenizer.json", tiny_sentencepiece_file().dump());
  scratch.write("tokenizer_config.json", R"({"eos_token": "</s>"})");
  RowEncoder encoder(scratch.path());
  const auto ids = [&](const std::string& row) { return encoder.example(loaded(row)).tokens; };
  const std::vector<Token> whole = encoder.tokenizer().encode("a:b</s>");
  CHECK(ids("{'text': 'a:', 'completion': 'b'}") == whole);
  CHECK(ids("{'segments': [{'label': false, 'text': ''}, {'label': false, 'text': 'a:'}, "
            "{'label': true, 'text': 'b</s>'}]}") == whole);
}

}  // namespace cohort::test
