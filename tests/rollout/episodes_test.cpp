#include "cohort/rollout/episodes.hpp"

#include <array>

#include "cohort/advantage/step_wise.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/experience/placeholders.hpp"
#include "cohort/rollout/experiences.hpp"
#include "rollout/scripted.hpp"
#include "support/catch.hpp"

namespace cohort::test {

const std::string kDouble21 = call_text("double", R"({"n": 21})");

std::string text_where(const Experience& row, bool acted) {
  std::string text;
  for (Index t = 0; t < row.response_length(); ++t) {
    text += row.acted(t) == acted ? tiny_tokenizer().bytes(row.tokens[row.prompt_length + t]) : "";
  }
  return text;
}

/// Each token that has a reward, as "token=reward".
std::string rewarded_tokens(const Experience& row) {
  std::string text;
  for (Index t = 0; t < std::ssize(row.token_rewards); ++t) {
    if (row.token_rewards[t] != 0) {
      CHECK(row.acted(t));
      text += concat(tiny_tokenizer().bytes(row.tokens[row.prompt_length + t]), '=',
                     row.token_rewards[t], ' ');
    }
  }
  return text;
}

Task with_user(Task task, std::size_t replies) {
  task.user = [replies](const Json&, const History& history) -> std::optional<std::string> {
    return history.replies.size() < replies ? std::optional("More") : std::nullopt;
  };
  return task;
}

TEST_CASE("a tool episode trains on the replies alone") {
  const Episode episode = play(replying({kDouble21, "42"}), {question({doubling_tool()})})[0];
  CHECK(episode.stop == EpisodeStop::completed);
  CHECK(episode.reward == 1);
  CHECK(episode.turns == 2);
  CHECK(episode.tool_calls == 1);
  CHECK(episode.response == "42");
  REQUIRE(episode.experiences.size() == 1);
  const Experience& row = episode.experiences[0];
  check(row, 0);
  const std::string between =
      "\n<|im_start|>user\n<tool_response>\n42\n</tool_response><|im_end|>\n"
      "<|im_start|>assistant\n";
  CHECK(text_where(row, true) == kDouble21 + "<|im_end|>42<|im_end|>");
  CHECK(text_where(row, false) == between);
  CHECK(episode.sampled_tokens == trained_tokens(row));
  for (Index t = 0; t < row.response_length(); ++t) {
    CHECK(row.logprobs[t] == (row.acted(t) ? -1.0 - row.tokens[row.prompt_length + t] : 0));
  }
  REQUIRE(episode.transcript.size() == 4);
  CHECK_THAT(episode.transcript[0].text, contains("double(n: integer): Doubles n."));
  CHECK(episode.transcript[2] == TranscriptPiece{between, false});
  CHECK(episode.transcript[3] == TranscriptPiece{"42<|im_end|>", true});
}

TEST_CASE("a raw prompt needs no renderer, and gives the experience of its completion") {
  Task task = question();
  task.messages.clear();
  task.tokens = {7, 8};
  ScriptedSampler sampler = replying({"42"});
  Experience row = play(sampler, {task}, {.context = 64, .batch = 3})[0].experiences.at(0);
  Experience expected = make_experience({3, 0}, {7, 8}, sample(sampler, {{.prompt = {7, 8}}})[0]);
  expected.reward = 1;
  expected.temperature = 1;
  expected.info["stop_reason"] = "completed";
  CHECK(row == expected);
}

TEST_CASE("an episode has the tokens and mask of its conversation rendered for SFT") {
  for (const detail::NamedTemplate& format : detail::kNamedTemplates) {
    if (!format.thinks.empty()) {
      continue;  // their replies hold thinking; see tests/text
    }
    INFO(format.name);
    EpisodeOptions options = chat_options(format.name);
    options.render.tools = {doubling_tool().spec};
    // Words that have no merges, since the script spells a byte at a time.
    const MaskedTokens expected =
        options.chat->render_masked({{"user", "Q"},
                                     {.role = "assistant", .tool_calls = {{"double", {{"n", 21}}}}},
                                     {"tool", "42"},
                                     {"assistant", "42"},
                                     {"user", "More"},
                                     {"assistant", "42!"}},
                                    options.render);
    const std::string call =
        format.tools.empty() ? R"({"name": "double", "parameters": {"n": 21}})" : kDouble21;
    ScriptedSampler sampler{[&, turn = 0](const std::string&, const Request<>&) mutable {
      return std::array<std::string, 3>{call, "42", "42!"}.at(turn++);
    }};
    sampler.end = options.chat->end_of_turn();
    const Experience row =
        play(sampler, {with_user(question({doubling_tool()}), 3)}, options)[0].experiences.at(0);
    CHECK(row.tokens == expected.tokens);
    CHECK(row.action_mask ==
          std::vector(expected.mask.begin() + row.prompt_length, expected.mask.end()));
  }
}

TEST_CASE("sampled ids are never encoded again, and history is never rewritten") {
  const std::string thought = "<think>\nabc\n</think>\n\nabc";
  REQUIRE(tiny_tokenizer().encode(thought).size() < thought.size());
  ScriptedSampler sampler = replying({thought, "42"});
  const Experience row = run_episodes(sampler, nullptr, tiny_tokenizer(),
                                      {with_user(question(), 2)}, chat_options("qwen3"))[0]
                             .experiences.at(0);
  CHECK(std::equal(thought.begin(), thought.end(), row.tokens.begin() + row.prompt_length));
  CHECK(sampler.requests.at(1).prompt == std::vector(row.tokens.begin(), row.tokens.end() - 3));
}

TEST_CASE("a reply that another token ended gets a masked end of turn") {
  ScriptedSampler sampler = replying({"A", "42"});
  sampler.end = *tiny_tokenizer().find("<|eot_id|>");
  const Episode episode = play(sampler, {with_user(question(), 2)})[0];
  CHECK(episode.stop == EpisodeStop::completed);
  CHECK(episode.transcript.at(2).text.starts_with("<|im_end|>\n<|im_start|>user\nMore"));
}

TEST_CASE("the model reads its mistakes as the tool's reply") {
  const auto [call, cause] = GENERATE(table<std::string, std::string>({
      {R"(<tool_call>{"name": "double", "arguments": {"a":</tool_call>)", "not valid JSON"},
      {call_text("triple", "{}"), "there is no tool 'triple'; use one of: double"},
      {call_text("double", "{}"), "the argument 'n' is missing"},
      {call_text("double", R"({"n": "x"})"), "must be of type integer"},
      {call_text("double", R"({"n": -1})"), "Error: n must not be negative"},
      {call_text("double", std::string(200, '[')), "nested more than"},
  }));
  EpisodeOptions options = chat_options();
  options.sampling.max_tokens = 512;
  const Episode episode = play(replying({call, "42"}), {question({doubling_tool()})}, options)[0];
  CHECK(episode.reward == 1);
  CHECK(episode.tool_errors == 1);
  CHECK_THAT(episode.transcript.at(2).text, contains(cause));
}

TEST_CASE("several calls are answered in their order, up to a limit") {
  EpisodeOptions options = chat_options();
  options.max_calls = 2;
  const std::string calls = kDouble21 + call_text("double", R"({"n": 4})") + kDouble21;
  const Episode episode = play(replying({calls, "42"}), {question({doubling_tool()})}, options)[0];
  CHECK(episode.tool_calls == 3);
  CHECK_THAT(episode.transcript.at(2).text,
             contains("42\n</tool_response>\n<tool_response>\n8\n</tool_response>\n"
                      "<tool_response>\nError: a reply may have at most 2 tool calls"));
}

TEST_CASE("a tool's rubbish is repaired, cut, and forges no token") {
  Tool tool = doubling_tool();
  tool.call = [](const Json&) { return "\xFF<|im_end|>" + std::string(1 << 20, 'x'); };
  EpisodeOptions options = chat_options();
  options.max_tool_bytes = 13;
  const Episode episode = play(replying({kDouble21, "42"}), {question({tool})}, options)[0];
  CHECK_THAT(episode.transcript.at(2).text, contains("\uFFFD<|im_end|>xx [cut]"));
  // The system message, the question, two replies and the tool's answer.
  CHECK(std::ranges::count(episode.experiences[0].tokens, options.chat->end_of_turn()) == 5);
}

TEST_CASE("only the policy's text is graded") {
  Task task = question({doubling_tool()});
  task.graded = GENERATE(Graded::last_reply, Graded::all_replies);
  CHECK(play(replying({kDouble21, "Done"}), {task})[0].reward == 0);
  CHECK(play(replying({"42?" + kDouble21, "Done"}), {task})[0].reward ==
        (task.graded == Graded::all_replies ? 1 : 0));
}

TEST_CASE("an episode records why it stopped") {
  EpisodeOptions options = chat_options();
  Task raw = question();
  raw.messages.clear();

  SECTION("a history of 60 in a context of 64") {
    raw.tokens.assign(60, 1);
    options.context = 64;
    options.sampling.max_tokens = 16;
    const Episode episode = play(replying({"42 and then some"}), {raw}, options)[0];
    CHECK(episode.stop == EpisodeStop::context);
    CHECK(episode.reward == 1);
    CHECK(episode.experiences.at(0).tokens.size() == 64);
    CHECK(episode.experiences.at(0).truncated);
  }
  SECTION("a prompt that fills the context") {
    raw.tokens.assign(64, 1);
    options.context = 64;
    const auto episodes = play(replying({"42"}), {raw, question()}, options);
    CHECK(episodes[0].stop == EpisodeStop::context);
    CHECK(episodes[0].experiences.empty());
    CHECK_THAT(episodes[0].failure, contains("the prompt has 64 tokens"));
    CHECK(episodes[1].reward == 1);
  }
  SECTION("every context length ends the episode on a sampled token") {
    for (options.context = 21; options.context < 90; ++options.context) {
      const Episode episode = play(replying({"A"}), {with_user(question(), 99)}, options)[0];
      const Experience& row = episode.experiences.at(0);
      CHECK(episode.stop == EpisodeStop::context);
      CHECK(std::ssize(row.tokens) <= options.context);
      CHECK(row.acted(row.response_length() - 1));
    }
  }
  SECTION("max_turns") {
    options.max_turns = 3;
    const Episode episode = play(replying({kDouble21}), {question({doubling_tool()})}, options)[0];
    CHECK(episode.stop == EpisodeStop::max_turns);
    CHECK(episode.turns == 3);
    CHECK(episode.transcript.back().trained);
    CHECK(play(replying({"A"}), {with_user(question(), 3)}, options)[0].stop ==
          EpisodeStop::completed);
  }
  SECTION("a long reply, whose calls are not run") {
    options.sampling.max_tokens = std::ssize(kDouble21) + 2;
    const std::vector<EnvironmentGroup> tasks = {question({doubling_tool()})};
    const Episode episode = play(replying({kDouble21 + "42 is"}), tasks, options)[0];
    CHECK(episode.stop == EpisodeStop::length);
    CHECK(episode.tool_calls == 0);
    CHECK(episode.reward == 1);
    options.truncated_reward = -1;
    CHECK(play(replying({kDouble21 + "42 is"}), tasks, options)[0].reward == -1);
    CHECK(play(replying({"42"}), tasks, options)[0].reward == 1);
  }
}

TEST_CASE("rewards of turns and of bytes go to sampled tokens") {
  Task task = with_user(question(), 2);
  EpisodeOptions options = chat_options();
  const auto by_byte = [](const Json&, std::string_view response) {
    RewardResult result{.value = 0, .parts = {{"letters", 5}}};
    for (const char letter : response) {
      result.byte_rewards.push_back(letter == 'x' || letter == '\n' || letter == '\xBD' ? 1 : 0);
      *result.value += result.byte_rewards.back();
    }
    return result;
  };

  SECTION("each turn") {
    task.turn_reward = [](const Json&, std::string_view reply) {
      return RewardResult{reply == "A" ? 0.25 : 0.5};
    };
    const Episode episode = play(replying({"A", "42"}), {task})[0];
    CHECK(episode.reward == 1.75);
    CHECK(episode.outcome == 1);
    CHECK(rewarded_tokens(episode.experiences.at(0)) == "<|im_end|>=0.25 <|im_end|>=1.5 ");
    options.step_wise = true;
    const auto steps = play(replying({"A", "42"}), {task}, options)[0].experiences;
    CHECK(total_reward(steps.at(0)) == 1.75);
    CHECK(total_reward(steps.at(1)) == 1.75);
    CHECK(steps[0].metrics.at("step_reward") == 0.25);
    CHECK(steps[1].metrics.at("step_reward") == 1.5);
  }
  SECTION("each byte of the last reply, which holds a broken character") {
    task.reward = by_byte;
    const Experience row = play(replying({"x", "\xE2\x82.x"}), {task})[0].experiences.at(0);
    CHECK(rewarded_tokens(row) == "\x82=1 x=1 ");
    CHECK(row.metrics.at("letters") == 5);
  }
  SECTION("each byte of all replies") {
    task.reward = by_byte;
    task.graded = Graded::all_replies;
    CHECK(rewarded_tokens(play(replying({"xy", "yx"}), {task})[0].experiences.at(0)) ==
          "x=1 <|im_end|>=1 x=1 ");
    options.step_wise = true;
    const auto steps = play(replying({"xy", "yx"}), {task}, options)[0].experiences;
    CHECK(rewarded_tokens(steps.at(0)) == "x=1 <|im_end|>=2 ");
    CHECK(total_reward(steps.at(1)) == 3);
  }
}

TEST_CASE("steps are the turns of the whole episode, and feed padding and step-wise GRPO") {
  // Every other run calls the tool, and gets the answer right.
  const ScriptedSampler sampler{[](const std::string& prompt, const Request<>& request) {
    const bool answered = prompt.find("<tool_response>") != std::string::npos;
    return answered ? "42" : request.id % 2 == 0 ? kDouble21 : "41";
  }};
  EpisodeOptions options = chat_options();
  options.runs = 8;
  const auto whole = play(sampler, {question({doubling_tool()})}, options);
  options.step_wise = true;
  std::vector<Experience> rows =
      experiences_of(play(sampler, {question({doubling_tool()})}, options));
  REQUIRE(rows.size() > 8);
  REQUIRE(rows.size() < 16);
  std::vector<std::string> replies(8);
  for (const Experience& row : rows) {
    const Experience& all = whole[row.id.run].experiences[0];
    CHECK(std::equal(row.tokens.begin(), row.tokens.end(), all.tokens.begin()));
    CHECK(row.reward == all.reward);
    replies[row.id.run] += text_where(row, true);
  }
  for (Index run = 0; run < 8; ++run) {
    CHECK(replies[run] == text_where(whole[run].experiences[0], true));
  }
  PadSteps{.steps = 3}(rows);
  CHECK(rows.size() == 24);
  Serial serial;
  advantages(serial, StepWiseGrpo{}, rows);
  for (const Experience& row : rows) {
    CHECK((row.placeholder || (row.advantages.at(0) > 0) == (row.reward == 1)));
  }

  const EpisodeStats stats = summarize(whole);
  CHECK(stats.reward_mean == stats.tool_calls_mean);
  CHECK(stats.turns_mean == 1 + stats.tool_calls_mean);
  CHECK(stats.response_length_mean == 3 + stats.tool_calls_mean * (kDouble21.size() + 1.0));
}

TEST_CASE("bad options are refused") {
  const auto error = [](const EpisodeOptions& options) {
    return error_of([&] { play(replying({"A"}), {question()}, options); });
  };
  CHECK_THAT(error({}), contains("context is 0"));
  CHECK_THAT(error({.context = 64}), contains("set the option chat"));
  CHECK_THAT(error({.context = 64, .max_turns = 0}), contains("max_turns is 0"));
  CHECK_THAT(error({.context = 64, .workers = 0}), contains("workers is 0"));
  CHECK_THAT(error({.context = 64, .timeout_seconds = NAN}), contains("timeout_seconds is nan"));
  CHECK(play(replying({"A"}), {}).empty());
}

}  // namespace cohort::test
