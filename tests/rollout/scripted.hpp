// A sampler that follows a script, and small tasks to play with it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cohort/rollout/episodes.hpp"
#include "text/tiny_tokenizer.hpp"

namespace cohort::test {

inline const Tokenizer& tiny_tokenizer() {
  static const Tokenizer tokenizer = Tokenizer::from_json(tiny_file());
  return tokenizer;
}

/// Each step gives every request one more token. A reply is spelled a byte at a time, so "abc" is
/// not the encoding of its own text, and ends with `end`.
struct ScriptedSampler {
  using scalar = float;
  using Script = std::function<std::string(const std::string& prompt, const Request<>& request)>;

  struct Pending {
    Completion completion;
    std::size_t steps_left;
  };

  Script script;
  Token end = *tiny_tokenizer().find("<|im_end|>");
  std::map<Index, Pending> pending{};
  std::vector<Request<>> requests{};
  std::size_t most_at_once = 0;

  Index submit(Request<> request) {
    Completion reply{.ticket = std::ssize(requests), .stop_reason = StopReason::stop};
    for (const char letter : script(tiny_tokenizer().decode(view(request.prompt)), request)) {
      reply.tokens.push_back(static_cast<unsigned char>(letter));
    }
    reply.tokens.push_back(end);
    if (std::ssize(reply.tokens) > request.options.max_tokens) {
      reply.tokens.resize(request.options.max_tokens);
      reply.stop_reason = StopReason::length;
    }
    for (const Token token : reply.tokens) {
      reply.logprobs.push_back(-1.0 - token);
    }
    pending[reply.ticket] = {reply, reply.tokens.size()};
    requests.push_back(std::move(request));
    most_at_once = std::max(most_at_once, pending.size());
    return reply.ticket;
  }

  std::vector<Completion> step() {
    std::vector<Completion> ended;
    for (auto& [ticket, one] : pending) {
      if (--one.steps_left == 0) {
        ended.push_back(one.completion);
      }
    }
    std::erase_if(pending, [](const auto& entry) { return entry.second.steps_left == 0; });
    return ended;
  }

  bool idle() const { return pending.empty(); }
  void cancel(Index ticket) { pending.erase(ticket); }
};

/// Gives the replies in turn, and then the last one again and again.
inline ScriptedSampler replying(std::vector<std::string> replies) {
  return {[replies = std::move(replies)](const std::string& prompt, const Request<>&) {
    std::size_t turns = 0;
    for (auto at = prompt.find("assistant"); at != std::string::npos;
         at = prompt.find("assistant", at + 1)) {
      ++turns;
    }
    return replies[std::clamp<std::size_t>(turns, 1, replies.size()) - 1];
  }};
}

inline std::string call_text(const std::string& name, const std::string& arguments) {
  return "<tool_call>\n{\"name\": \"" + name + "\", \"arguments\": " + arguments +
         "}\n</tool_call>";
}

inline Tool doubling_tool() {
  return {{"double", "Doubles n.",
           OrderedJson::parse(R"({"type": "object", "properties": {"n": {"type": "integer"}},
                                  "required": ["n"]})")},
          [](const Json& arguments) {
            const int n = arguments.at("n").get<int>();
            require(n >= 0, "n must not be negative");
            return std::to_string(2 * n);
          }};
}

/// Its reward is 1 if the graded text holds "42".
inline Task question(std::vector<Tool> tools = {}, const std::string& text = "Q") {
  return {.messages = {{"user", text}},
          .tools = std::move(tools),
          .reward = [](const Json&, std::string_view response) {
            return RewardResult{response.find("42") == std::string_view::npos ? 0.0 : 1.0};
          }};
}

inline EpisodeOptions chat_options(std::string_view renderer = "chatml") {
  return {.context = 4096, .chat = ChatRenderer(tiny_tokenizer(), renderer)};
}

inline std::vector<Episode> play(ScriptedSampler sampler,
                                 const std::vector<EnvironmentGroup>& tasks,
                                 const EpisodeOptions& options = chat_options()) {
  return run_episodes(sampler, nullptr, tiny_tokenizer(), tasks, options);
}

}  // namespace cohort::test
