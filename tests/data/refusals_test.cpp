// A row that is ambiguous, or that would lose a part, is refused with its cause and its remedy.
#include "data/rows.hpp"

namespace cohort::test {

struct Refusal {
  std::string row;
  std::string cause;
  std::string remedy;
  std::string renderer = "chatml";
};

void check_refusals(const std::vector<Refusal>& refusals) {
  for (const Refusal& one : refusals) {
    INFO(one.row);
    CHECK_THAT(error_of([&] { learnt(one.row, one.renderer); }),
               contains("rows.jsonl, line 1") && contains(one.cause) && contains(one.remedy));
  }
}

std::string with_reply(const std::string& fields) {
  return "{'messages': [$Q, {'role': 'assistant', 'content': 'r', " + fields + "}]}";
}

TEST_CASE("no field of a message is dropped") {
  check_refusals({
      {with_reply("'name': 'Ada'"), "field 'name'", "columns.ignore"},
      {with_reply("'audio': {'id': 'x'}"), "field 'audio'", "columns.ignore"},
      {with_reply("'weight': 0.5"), "weight = 0.5", "0 or 1"},
      {with_reply("'value': 'other'"), "both 'content' and 'value'", "keep one"},
      {with_reply("'tool_calls': [$F]"), "both text and a tool call", "remove the text",
       "llama3.1"},
      {with_reply("'reasoning': 't', 'tool_calls': [$F]"), "both text", "llama3", "llama3.2"},
      {with_reply("'weight': 0"), "not masked", "needs an assistant message"},
      {"{'messages': [{'role': 'user', 'content': 'q', 'train': true}, $R]}",
       "marked to be trained", "give the row as text"},
      {"{'messages': [{'role': 'user', 'content': 'q', 'tool_calls': [$F]}, $R]}",
       "field 'tool_calls'", "remove it"},
      {"{'messages': [{'role': 'user', 'content': [{'type': 'image_url', 'image_url': 'x'}]}, $R]}",
       "image_url", "only text is read"},
      {"{'messages': [{'role': 'narrator', 'content': 'q'}, $R]}", "role 'narrator'", "use system"},
  });
  CHECK(learnt(with_reply("'name': 'Ada'"), "chatml", {.columns = {.ignore = {"name"}}}) ==
        learnt("{'messages': [$Q, $R]}"));
  CHECK(learnt("{'input': 'x', 'messages': [$Q, {'role': 'assistant', 'content': [{'type': "
               "'tool_use', 'name': 'f', 'input': $ARGUMENTS, 'note': 'x'}]}]}",
               "chatml",
               {.columns = {.ignore = {"input", "note"}}}) == learnt("{'messages': [$Q, $CALL]}"));
}

TEST_CASE("no part of a question is dropped") {
  const auto with = [](const std::string& columns) { return "{'response': 'r', " + columns + "}"; };
  check_refusals({
      {with("'prompt': 'q', 'context': 'c'"), "'context' may be part", "columns.context"},
      {with("'messages': [$Q], 'documents': [{'text': 'c'}]"), "'documents'", "columns.context"},
      {with("'question': 'q', 'starter_code': 'c'"), "'starter_code'", "columns.ignore"},
      {with("'question': 'q', 'story': 'a', 'passage': 'b'"), "either", "columns.context"},
      {with("'prompt': 'q', 'choices': ['x', 'y']"), "'choices' may be part", "columns.choices"},
      {with("'question': 'q', 'options': 'x or y'"), "list of choices", "columns.context"},
      {with("'question': 'q', 'choices': ['x', 'y'], 'answer': 2"), "from 0 or from 1",
       "columns.first_choice"},
      {with("'question': 'q', 'choices': [1, 0], 'answer': 1"), "one's text",
       "columns.first_choice"},
      {with("'question': 'q', 'option1': 'x', 'option2': 'y', 'answer': '1'"), "from 0 or from 1",
       "columns.first_choice"},
      {with("'question': 'q', 'history': 'Long ago'"), "earlier turns", "columns.context"},
      {with("'question': 'q', 'images': ['a.png']"), "only text is read", "columns.ignore"},
      {with("'prompt': 'q', 'input': 'other'"), "either 'prompt' or 'input'", "columns.prompt"},
      {with("'messages': [$Q], 'question': 'other'"), "both", "columns.messages"},
      {with("'text': 'x', 'tools': $TOOLS"), "needs a chat template", "columns.tools"},
      {with("'prompt': 'q', 'tools': ['search']"), "tool 1", "columns.tools"},
      {with("'messages': [$S, $Q], 'system': 'other'"), "system message", "keep one"},
  });
}

TEST_CASE("a reply that is in doubt is refused") {
  check_refusals({
      {"{'question': 'q', 'answer': 'r'}", "no reply to learn", "columns.response"},
      {"{'messages': [$Q, $R], 'response': 'other'}", "follows another reply", "columns.ignore"},
      {"{'prompt': 'other', 'completion': [$Q, $R]}", "another prompt", "columns.ignore"},
      {"{'prompt': [$Q, $R, $Q2], 'completion': [$Q, $NO]}", "another prompt", "keep one"},
      {"{'prompt': 'q', 'completion': 'r', 'label': false}", "a reply to avoid", "columns.answer"},
      {"{'conversations': [$Q, $R], 'kto_tag': false}", "a reply to avoid", "remove such rows"},
      {"{'prompt': 'q', 'completion': [$R, $Q2]}", "'completion'", "must end with a message"},
      {"{'prompt': 'q', 'completion': '<think>t</think>r', 'enable_thinking': false}",
       "turns thinking off", "remove one", "qwen3"},
      {"{'messages': [$Q, $R], 'chat_template_kwargs': {'messages': []}}", "cannot set 'messages'",
       "remove it"},
  });
  CHECK_THAT(error_of([] { asked("{'messages': [$Q, $R]}"); }),
             contains("ends with the assistant's reply") && contains("preprocessor to chat"));
}

TEST_CASE("ids whose masks do not fit them are refused") {
  const std::string ids = "{'input_ids': [1, 2, 3], ";
  check_refusals({
      {ids + "'labels': [-100, 2]}", "'labels' has 2 values", "'input_ids' has 3"},
      {ids + "'labels': [-100, 7, 3]}", "'labels'", "each token's own id"},
      {ids + "'labels': [-100, -100, -100]}", "nothing to learn", "a trained one"},
      {ids + "'loss_mask': [0, 2, 1]}", "'loss_mask'", "only 0 and 1"},
      {ids + "'position_ids': [0, 1, 0]}", "packs several sequences", "give each a row"},
      {ids + "'labels': [1, 2, 3], 'text': 'x'}", "both 'text' and 'input_ids'", "columns.text"},
  });
}

TEST_CASE("text that only looks like a prompt is refused") {
  check_refusals({{"{'prompt': '<|im_start|>user\\nq<|im_end|>', 'response': 'r'}",
                   "through a chat template", "'text'"}});
  const Scratch scratch;
  const auto path = scratch.write("a.csv", "prompt\n\"[{'role': 'user', 'content': 'q'}]\"\n");
  CHECK_THAT(error_of([&] { load_dataset(path); }),
             contains("line 2") && contains("as Python prints them") && contains("to_json"));
}

}  // namespace cohort::test
