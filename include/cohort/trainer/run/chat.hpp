// The definitions of trainer/chat.hpp.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/text/streaming.hpp"
#include "cohort/trainer/chat.hpp"
#include "cohort/trainer/run/chosen_sampler.hpp"

namespace cohort {
namespace detail {

class ChatState {
 public:
  std::vector<Message> history;

  explicit ChatState(const RunConfig& config)
      : settings_(checked(config)), workspace_(settings_), chosen_(with_template(workspace_)) {}

  ChatReply reply(std::string_view text, const std::function<void(const Message&)>& on_news) {
    require_utf8(text, "the message");
    std::vector<Message> messages = history;
    messages.push_back({"user", std::string(text)});
    RowEncoder& encoder = workspace_.encoder();
    const Row row = with_prefix({.fields = {{"messages", messages_to_json(messages)}},
                                 .line = std::ssize(messages) / 2 + 1,
                                 .unit = "turn"},
                                prefix_of(settings_));
    const std::vector<Token> prompt = encoder.prompt(row);
    check_prompt(workspace_.model(), "the conversation", view(prompt));

    ChatReply whole{.message = {.role = "assistant"}};
    ReplyStream stream({encoder.renderer().reply_syntax(), encoder.tokenizer(), view(prompt)},
                       {.stop_strings = settings_.sampling.stop_strings});
    whole.stop_reason = draw(prompt, [&](const Completion& so_far, bool finished) {
      const Message news = stream.next(view(so_far.tokens), finished);
      whole.message.content += news.content;
      if (news.reasoning_content) {
        whole.message.reasoning_content =
            whole.message.reasoning_content.value_or("") + *news.reasoning_content;
      }
      if (on_news) {
        on_news(news);
      }
    });
    messages.push_back(whole.message);
    history = std::move(messages);
    return whole;
  }

 private:
  static Settings checked(const RunConfig& config) {
    Settings settings(config);
    require(!settings.has_tools(), "chat runs no tools; eval --rows gives whole episodes");
    return settings;
  }

  // The template's end of turn must be known before the engine is made.
  static Workspace& with_template(Workspace& workspace) {
    workspace.encoder().renderer();
    return workspace;
  }

  StopReason draw(const std::vector<Token>& prompt,
                  const std::function<void(const Completion&, bool finished)>& show) {
    const Sampling sampler = chosen_.get();
    SamplingOptions options = settings_.sampling;
    options.seed = settings_.seed;
    const Index ticket = sampler.submit({prompt, 1, options, sampler.adapter, requests_++});
    const std::shared_ptr<void> ends(nullptr, [&](void*) { sampler.cancel(ticket); });
    while (!settings_.stop || !settings_.stop()) {
      if (const std::vector<Completion> ended = sampler.step(); !ended.empty()) {
        show(ended[0], true);
        return ended[0].stop_reason;
      }
      for (const Completion* so_far : sampler.under_way()) {
        show(*so_far, false);
      }
    }
    return StopReason::length;
  }

  Settings settings_;
  Workspace workspace_;
  ChosenSampler chosen_;
  std::uint64_t requests_ = 0;
};

}  // namespace detail

// NOLINTBEGIN(misc-definitions-in-headers): see COHORT_DEFINITION
COHORT_DEFINITION Chat::Chat(const RunConfig& config)
    : state_(std::make_shared<detail::ChatState>(config)) {}

COHORT_DEFINITION ChatReply Chat::reply(std::string_view text,
                                        const std::function<void(const Message&)>& on_news) {
  return state_->reply(text, on_news);
}

COHORT_DEFINITION void Chat::clear() {
  state_->history.clear();
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace cohort
