// A row in another tool's layout gives the tokens and the mask of its plain twin.
#include "data/rows.hpp"

namespace cohort::test {

using Layouts = std::vector<std::pair<std::string, std::string>>;  // its source, and the row

void check_twins(const std::string& plain, const Layouts& layouts) {
  for (const char* renderer : {"chatml", "qwen2.5", "qwen3", "qwen3-thinking", "llama3"}) {
    RowEncoder encoder = encoder_for(renderer);
    const Experience expected = encoder.example(loaded(plain));
    for (const auto& layout : layouts) {
      INFO(layout.first << ", in " << renderer);
      Experience found;
      CHECK_NOTHROW(found = encoder.example(loaded(layout.second)));
      CHECK(marked(encoder.tokenizer(), found) == marked(encoder.tokenizer(), expected));
      CHECK((found == expected));
    }
  }
}

TEST_CASE("layouts of a question and its reply") {
  const std::string plain = "{'messages': [$Q, $R]}";
  CHECK(learnt(plain) == asking("q") + "«r<|im_end|>»");
  const std::string sharegpt = "[{'from': 'human', 'value': 'q'}, {'from': 'gpt', 'value': 'r'}]";
  check_twins(
      plain,
      {{"TRL, standard", "{'prompt': 'q', 'completion': 'r'}"},
       {"TRL, conversational", "{'prompt': [$Q], 'completion': [$R]}"},
       {"TRL, a desirable reply", "{'prompt': [$Q], 'completion': [$R], 'label': true}"},
       {"a reply with its end token", "{'prompt': 'q', 'completion': 'r<|im_end|>\\n'}"},
       {"a reply with its prompt", "{'prompt': 'q', 'completion': [$Q, $R]}"},
       {"OpenAI's parts",
        "{'messages': [{'role': 'user', 'content': [{'type': 'input_text', 'text': 'q'}]}, "
        "{'role': 'assistant', 'content': [{'type': 'text', 'text': 'r'}], 'refusal': null, "
        "'annotations': []}]}"},
       {"OpenAI's refusal",
        "{'messages': [$Q, {'role': 'assistant', 'content': null, 'refusal': 'r'}]}"},
       {"ShareGPT", "{'id': 7, 'conversations': " + sharegpt + "}"},
       {"ShareGPT, as text", "{'conversations': " + as_text(sharegpt) + "}"},
       {"SlimOrca",
        "{'conversations': [{'from': 'human', 'value': 'q', 'weight': 0.0}, "
        "{'from': 'gpt', 'value': 'r', 'weight': 1.0}]}"},
       {"Alpaca",
        "{'instruction': 'q', 'input': '', 'output': 'r', 'text': '### Instruction: q r'}"},
       {"ms-swift", "{'query': 'q', 'response': 'r', 'history': [], 'images': []}"},
       {"ms-swift's ShareGPT", "{'conversation': [{'human': 'q', 'assistant': 'r'}]}"},
       {"Magpie", "{'instruction': 'q', 'response': 'r', 'conversations': " + sharegpt + "}"},
       {"UltraChat", "{'prompt': 'q', 'prompt_id': 'x', 'messages': [$Q, $R]}"},
       {"UltraFeedback",
        "{'prompt': 'q', 'chosen': [$Q, $R], 'rejected': [$Q, $NO], 'messages': [$Q, $R]}"},
       {"a pair of texts beside its conversation",
        "{'chosen': 'r', 'rejected': 'no', 'messages': [$Q, $R]}"},
       {"NuminaMath", "{'problem': 'q', 'solution': 'r', 'messages': [$Q, $R]}"},
       {"WildChat",
        "{'conversation': [{'role': 'user', 'content': 'q', 'language': 'English', "
        "'toxic': false}, $R]}"},
       {"Arrow's padding",
        "{'messages': [{'role': 'user', 'content': 'q', 'name': null, 'tool_calls': null}, "
        "{'role': 'assistant', 'content': 'r', 'tool_calls': [], 'weight': null}], "
        "'tools': null, 'system': null, 'chat_template_kwargs': null}"}});
}

TEST_CASE("layouts of a system message and earlier turns") {
  const std::string plain = "{'messages': [$S, $Q, $R, $Q2, $R2]}";
  CHECK(learnt(plain) == "<|im_start|>system\ns<|im_end|>\n" + asking("q") + "«r<|im_end|>»\n" +
                             asking("q2") + "«r2<|im_end|>»");
  check_twins(
      plain,
      {{"OpenAI", "{'messages': [{'role': 'developer', 'content': 's'}, $Q, $R, $Q2, $R2]}"},
       {"Anthropic", "{'system': 's', 'messages': [$Q, $R, $Q2, $R2]}"},
       {"Anthropic's parts",
        "{'system': [{'type': 'text', 'text': 's', 'cache_control': {'type': 'ephemeral'}}], "
        "'messages': [$Q, $R, $Q2, $R2]}"},
       {"OpenHermes", "{'system_prompt': 's', 'conversations': [$S, $Q, $R, $Q2, $R2]}"},
       {"ms-swift", "{'system': 's', 'query': 'q2', 'response': 'r2', 'history': [['q', 'r']]}"},
       {"LLaMA-Factory",
        "{'system': 's', 'instruction': 'q2', 'input': '', 'output': 'r2', "
        "'history': [['q', 'r']]}"},
       {"a history of messages, as text",
        "{'query': 'q2', 'response': 'r2', 'chat_history': " + as_text("[$S, $Q, $R]") + "}"},
       {"XTuner",
        "{'conversation': [{'system': 's', 'input': 'q', 'output': 'r'}, "
        "{'input': 'q2', 'output': 'r2'}]}"}});
}

TEST_CASE("layouts of a reply that is only context") {
  const auto marking = [](const std::string& mark) {
    return "{'messages': [$Q, {'role': 'assistant', 'content': 'r', " + mark + "}, $Q2, $R2]}";
  };
  const std::string plain = marking("'weight': 0");
  CHECK(learnt(plain) == asking("q") + "r<|im_end|>\n" + asking("q2") + "«r2<|im_end|>»");
  check_twins(plain, {{"TRL", "{'prompt': [$Q, $R, $Q2], 'completion': [$R2]}"},
                      {"TRL, with a text", "{'prompt': [$Q, $R, $Q2], 'completion': 'r2'}"},
                      {"ms-swift", marking("'loss': false")},
                      {"ms-swift's scale", marking("'loss_scale': 0.0")},
                      {"LLaMA-Factory", marking("'loss_weight': 0.0")},
                      {"axolotl", marking("'train': false")},
                      {"axolotl's default", marking("'training': false")},
                      {"verl", marking("'loss_mask': 0")}});
  CHECK(learnt("{'messages': [$Q, $R, $Q2, {'role': 'assistant', 'content': 'x', 'weight': 0}]}") ==
        asking("q") + "«r<|im_end|>»\n" + asking("q2") + "x<|im_end|>");
}

TEST_CASE("layouts of a reply that is trained in part") {
  const std::string plain =
      "{'messages': [$Q, {'role': 'assistant', 'content': [{'type': 'text', 'text': 'é no', "
      "'train': false}, {'type': 'text', 'text': ' yes'}]}]}";
  CHECK(learnt(plain) == asking("q") + "é no« yes<|im_end|>»");
  CHECK(learnt(plain, "qwen3") == asking("q") + "«<think>\n\n</think>\n\n»é no« yes<|im_end|>»");
  check_twins(
      plain,
      {{"axolotl's offsets, which count characters",
        "{'messages': [$Q, {'role': 'assistant', 'content': 'é no yes', 'train_detail': "
        "[{'begin_offset': 0, 'end_offset': 3, 'train': false}, "
        "{'begin_offset': 4, 'end_offset': 7, 'train': true}]}]}"},
       {"axolotl's weights, in a completion",
        "{'prompt': 'q', 'completion': [{'role': 'assistant', 'content': [{'type': 'text', "
        "'value': 'é no', 'weight': 0}, {'type': 'text', 'value': ' yes', 'weight': 1}]}]}"}});
}

TEST_CASE("layouts of reasoning") {
  const auto replying_with = [](const std::string& fields) {
    return "{'messages': [$Q, {'role': 'assistant', " + fields + "}]}";
  };
  const std::string plain = replying_with(R"('content': '<think>\nt\n</think>\n\nr')");
  for (const char* renderer : {"chatml", "qwen3"}) {
    CHECK(learnt(plain, renderer) == asking("q") + "«<think>\nt\n</think>\n\nr<|im_end|>»");
  }
  CHECK(learnt(plain, "qwen3-thinking") == asking("q") + "<think>\n«t\n</think>\n\nr<|im_end|>»");
  check_twins(plain,
              {{"Qwen", replying_with("'content': 'r', 'reasoning_content': 't'")},
               {"vLLM", replying_with("'content': 'r', 'reasoning': 't'")},
               {"gpt-oss", replying_with("'content': 'r', 'thinking': 't'")},
               {"Anthropic", replying_with("'content': [{'type': 'thinking', 'thinking': 't', "
                                           "'signature': 'x'}, {'type': 'text', 'text': 'r'}]")},
               {"LLaMA-Factory", replying_with("'content': [{'type': 'reasoning', 'value': 't'}, "
                                               "{'type': 'text', 'value': 'r'}]")},
               {"TRL",
                "{'prompt': [$Q], 'completion': [{'role': 'assistant', 'content': 'r', "
                "'reasoning_content': 't'}]}"},
               {"a column", "{'prompt': 'q', 'response': 'r', 'reasoning_content': 't'}"}});
}

TEST_CASE("a row turns thinking off, and gives the date") {
  for (const std::string option :
       {"'chat_template_kwargs': {'enable_thinking': false, 'date_string': null}",
        "'chat_template_kwargs': '{`enable_thinking`: false}'", "'enable_thinking': false",
        "'enable_thinking': 'False'", "'enable_thinking': 0.0"}) {
    CHECK(learnt("{'messages': [$Q, $R], " + option + "}", "qwen3") ==
          asking("q") + "<think>\n\n</think>\n\n«r<|im_end|>»");
  }
  const Scratch scratch;
  const std::string own =
      scratch.write("own.jinja", "{{ messages[0].content }} {{ tone }}").string();
  CHECK(asked("{'prompt': 'q', 'chat_template_kwargs': {'tone': {'z': 1, 'a': 2}}}", own) ==
        "q {'z': 1, 'a': 2}");
  CHECK_THAT(asked("{'prompt': 'q', 'chat_template_kwargs': {'date_string': '1 May'}}", "llama3.2"),
             contains("Today Date: 1 May\n"));
}

TEST_CASE("layouts of tools and their calls") {
  const std::string plain = "{'messages': [$Q, $CALL, $OK, $R], 'tools': $TOOLS}";
  CHECK_THAT(learnt(plain, "qwen2.5"),
             contains(spelt_out("<tools>\n{'type': 'function', 'function': $BARE}\n</tools>")) &&
                 contains(spelt_out("«<tool_call>\n{'name': 'f', 'arguments': $ARGUMENTS}\n"
                                    "</tool_call><|im_end|>»\n") +
                          asking("<tool_response>\nok\n</tool_response>") + "«r<|im_end|>»"));
  const std::string call = as_text("{'name': 'f', 'arguments': $ARGUMENTS}");
  const std::string function = "{'name': 'f', 'arguments': " + as_text("$ARGUMENTS") + "}";
  check_twins(
      plain,
      {{"OpenAI",
        "{'messages': [$Q, {'role': 'assistant', 'tool_calls': [{'id': 'c', 'type': 'function', "
        "'function': " +
            function +
            "}]}, {'role': 'tool', 'tool_call_id': 'c', 'content': 'ok'}, "
            "$R], 'tools': $TOOLS, 'parallel_tool_calls': false}"},
       {"OpenAI's functions",
        "{'messages': [$Q, {'role': 'assistant', 'content': null, 'function_call': " + function +
            "}, {'role': 'function', 'name': 'f', 'content': 'ok'}, $R], 'functions': [$BARE]}"},
       {"Anthropic",
        "{'messages': [$Q, {'role': 'assistant', 'content': [{'type': 'tool_use', 'id': 'c', "
        "'name': 'f', 'input': $ARGUMENTS}]}, {'role': 'user', 'content': [{'type': "
        "'tool_result', 'tool_use_id': 'c', 'content': [{'type': 'text', 'text': 'ok'}]}]}, $R], "
        "'tools': [{'name': 'f', 'description': 'd', 'input_schema': $PARAMETERS}]}"},
       {"TRL", "{'prompt': [$Q], 'completion': [$CALL, $OK, $R], 'tools': $TOOLS}"},
       {"ms-swift", "{'messages': [$Q, {'role': 'tool_call', 'content': " + call +
                        "}, {'role': 'tool_response', 'content': 'ok'}, $R], 'tools': " +
                        as_text("$TOOLS") + "}"},
       {"LLaMA-Factory",
        "{'conversations': [{'from': 'human', 'value': 'q'}, {'from': 'function_call', 'value': " +
            call +
            "}, {'from': 'observation', 'value': 'ok'}, {'from': 'gpt', 'value': 'r'}], "
            "'tools': " +
            as_text("[$BARE]") + "}"},
       {"each tool as text",
        "{'messages': [$Q, $CALL, $OK, $R], 'tools': [" + as_text("$BARE") + "]}"},
       {"Arrow's padding",
        "{'messages': [$Q, {'role': 'assistant', 'content': '', 'tool_calls': [{'function': "
        "{'name': 'f', 'arguments': {'z': 1, 'other': null, 'a': 2}}}]}, $OK, $R], 'tools': "
        "[{'name': 'f', 'description': 'd', 'parameters': {'type': 'object', 'properties': {'z': "
        "{'type': 'integer', 'enum': null}, 'other': null, 'a': {'type': 'integer'}}, "
        "'required': null}}]}"}});
  check_twins("{'messages': [$Q, $CALL], 'tools': $TOOLS}",
              {{"TRL", "{'prompt': [$Q], 'completion': [$CALL], 'tools': $TOOLS}"}});
  CHECK_THAT(learnt("{'messages': [$Q, {'role': 'assistant', 'tool_calls': [{'name': 'f', "
                    "'arguments': {'z': null}}]}], 'tools': [{'name': 'f', 'parameters': "
                    "{'properties': {'z': {'type': ['integer', 'null']}}}}]}"),
             contains(R"("arguments": {"z": null})"));
}

TEST_CASE("the answers of parallel calls stand in the order of the calls") {
  check_twins(
      "{'messages': [$Q, {'role': 'assistant', 'tool_calls': [{'name': 'f'}, "
      "{'name': 'g'}]}, {'role': 'tool', 'content': '1'}, "
      "{'role': 'tool', 'content': '2'}, $R]}",
      {{"by id",
        "{'messages': [$Q, {'role': 'assistant', 'tool_calls': [{'id': 'a', 'name': 'f'}, "
        "{'id': 'b', 'name': 'g'}]}, {'role': 'tool', 'tool_call_id': 'b', 'content': '2'}, "
        "{'role': 'tool', 'tool_call_id': 'a', 'content': '1'}, $R]}"},
       {"by name, in ms-swift's roles",
        "{'messages': [$Q, {'role': 'tool_call', 'content': '{`name`: `f`}'}, "
        "{'role': 'tool_call', 'content': '{`name`: `g`}'}, {'role': 'tool', 'name': 'g', "
        "'content': '2'}, {'role': 'tool', 'name': 'f', 'content': '1'}, $R]}"}});
}

TEST_CASE("Hermes's rows show their tools and their answers once") {
  const std::string system = "{'from': 'system', 'value': '<tools>[{`name`: `f`}]</tools>'}";
  check_twins("{'conversations': [" + system + ", $Q, $CALL, $OK, $OK, $R]}",
              {{"Hermes", "{'conversations': [" + system +
                              ", $Q, $CALL, {'from': 'tool', 'value': '<tool_response>\\nok\\n"
                              "</tool_response>\\n<tool_response>\\nok\\n</tool_response>\\n'}, "
                              "$R], 'tools': " +
                              as_text("$TOOLS") + "}"}});
}

TEST_CASE("keys keep their order in every kind of file") {
  const std::string row = spelt_out("{'messages': [$Q, $CALL], 'tools': $TOOLS}");
  const Scratch scratch;
  RowEncoder encoder = encoder_for("qwen2.5");
  for (const auto& path :
       {scratch.write("list.json", "[" + row + "]"), scratch.write("one.json", row),
        scratch.write("held.json", R"({"version": 1, "data": [)" + row + "]}"),
        scratch.write("rows.tsv", spelt_out("messages\ttools\n[$Q, $CALL]\t$TOOLS\n"))}) {
    INFO(path);
    for (const char* preprocessor : {"", "chat", "self_cognition:name=a,author=b"}) {
      const Row read = load_dataset(path, {.preprocessor = preprocessor}).at(0);
      CHECK(marked(encoder.tokenizer(), encoder.example(read)) == learnt(row, "qwen2.5"));
    }
  }
}

std::string preferred(const std::string& row) {
  RowEncoder encoder = encoder_for("chatml");
  const std::array<Experience, 2> pair = encoder.pair(loaded(row));
  CHECK((pair[0].preference == Preference::chosen && pair[1].preference == Preference::rejected));
  return marked(encoder.tokenizer(), pair[0]) + " over " + marked(encoder.tokenizer(), pair[1]);
}

TEST_CASE("layouts of a pair") {
  const std::string prompt = asking("q") + "r<|im_end|>\n" + asking("q2");
  const std::string expected = prompt + "«r2<|im_end|>» over " + prompt + "«no<|im_end|>»";
  for (const auto& layout :
       Layouts{{"TRL", "{'prompt': [$Q, $R, $Q2], 'chosen': [$R2], 'rejected': [$NO]}"},
               {"TRL, implicit", "{'chosen': [$Q, $R, $Q2, $R2], 'rejected': [$Q, $R, $Q2, $NO]}"},
               {"UltraFeedback",
                "{'prompt': 'q', 'chosen': [$Q, $R, $Q2, $R2], 'rejected': [$Q, $R, $Q2, $NO], "
                "'messages': [$Q, $R, $Q2, $R2], 'score_chosen': 8.0}"},
               {"OpenAI",
                "{'input': {'messages': [$Q, $R, $Q2], 'tools': []}, 'preferred_output': [$R2], "
                "'non_preferred_output': [$NO]}"},
               {"ms-swift", "{'messages': [$Q, $R, $Q2, $R2], 'rejected_response': 'no'}"},
               {"ms-swift's messages",
                "{'messages': [$Q, $R, $Q2, $R2], 'rejected_messages': [$Q, $R, $Q2, $NO]}"},
               {"ms-swift's query",
                "{'query': 'q2', 'response': 'r2', 'rejected_response': 'no', "
                "'history': [['q', 'r']]}"},
               {"LLaMA-Factory",
                "{'conversations': [$Q, $R, $Q2], 'chosen': {'from': 'gpt', 'value': 'r2'}, "
                "'rejected': {'from': 'gpt', 'value': 'no'}}"},
               {"LLaMA-Factory's Alpaca",
                "{'instruction': 'q2', 'input': '', 'chosen': 'r2', 'rejected': 'no', "
                "'history': [['q', 'r']]}"}}) {
    INFO(layout.first);
    CHECK(preferred(layout.second) == expected);
  }
  const std::string shared = "<|begin_of_text|>\n\nHuman: q\n\nAssistant:";
  CHECK(preferred(R"({'chosen': '\n\nHuman: q\n\nAssistant: Now.', )"
                  R"('rejected': '\n\nHuman: q\n\nAssistant: No.'})") ==
        shared + "« Now.<|im_end|>» over " + shared + "« No.<|im_end|>»");
  CHECK(preferred("{'chosen': [$Q, $R, $Q2, $R2], 'rejected': [$Q, $NO]}") ==
        asking("q") + "«r<|im_end|>»\n" + asking("q2") + "«r2<|im_end|>» over " + asking("q") +
            "«no<|im_end|>»");
}

TEST_CASE("a prompt that ends with the assistant's words is continued") {
  const auto beginning = [](const std::string& text) {
    return "{'prompt': [$Q, {'role': 'assistant', 'content': '" + text + "'}]";
  };
  for (const char* renderer : {"chatml", "qwen3"}) {
    CHECK(asked(beginning("So <think>") + "}", renderer) == asking("q") + "So <think>");
  }
  CHECK(asked(beginning("So") + "}", "qwen3") == asking("q") + "<think>\n\n</think>\n\nSo");
  for (const char* text : {"So", "<think>\\nSo"}) {
    CHECK(asked(beginning(text) + "}", "qwen3-thinking") == asking("q") + "<think>\nSo");
  }
  CHECK(asked("{'messages': [$Q, {'role': 'assistant', 'content': 'So', 'prefix': true}]}") ==
        asking("q") + "So");
  CHECK(learnt(beginning("So") + ", 'completion': ' r'}") == asking("q") + "So« r<|im_end|>»");
}

}  // namespace cohort::test
