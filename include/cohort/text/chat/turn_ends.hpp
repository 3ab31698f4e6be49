// Learns with which tokens a template ends the assistant's turns.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/chat/samples.hpp"
#include "cohort/text/tokenizer.hpp"

namespace cohort::detail {

struct TurnEnds {
  std::optional<Token> reply{};
  std::optional<Token> earlier{};  ///< What ends a reply once more follows. Mostly it is the same.
  std::optional<Token> call{};     ///< What ends a reply with tool calls. So is this.
  bool opens_next = false;         ///< A turn has no end, so the model writes the next one's start.
  std::string header{};            ///< What opens every turn of the assistant.
  std::vector<Token> frame{};      ///< Paired tags, such as [INST], that are never a reply's.
  std::string problem{};           ///< Why there is no `reply`.
};

class TurnEndFinder {
 public:
  /// `listed` are the tokens at which the model's files say that it stops.
  TurnEndFinder(const BoundTemplate& bound, const OrderedJson& kwargs, const Tokenizer& tokenizer,
                const std::vector<Token>& listed)
      : bound_(bound), samples_(bound, kwargs), tokenizer_(tokenizer), listed_(listed) {}

  TurnEnds find() && {
    const jinja::Text last = samples_.after_question({stand_in("assistant")}, samples_.plain());
    if (!shows(last, samples_.origin(1))) {
      return {.problem = last.size() == 0 && !samples_.failure().empty()
                             ? samples_.failure()
                             : bound_.source.name() + " does not write the assistant's replies"};
    }
    const jinja::Text earlier =
        samples_.after_question({stand_in("assistant"), stand_in("user")}, samples_.plain(), true);
    find_reply_end(encode(own_after(last, samples_.origin(1))),
                   encode(own_after(earlier, samples_.origin(1))));
    if (!ends_.reply) {
      return {.problem = bound_.source.name() +
                         " writes no special token of this tokenizer after a reply, so a reply has "
                         "no end; add {{ eos_token }} there"};
    }
    find_header(earlier);
    find_call_end();
    return std::move(ends_);
  }

 private:
  std::vector<Token> encode(std::string_view text) const {
    return tokenizer_.encode(text, {.continues = true});
  }

  bool is_listed(Token token) const { return std::ranges::count(listed_, token) > 0; }

  std::vector<Token> marks(std::vector<Token> tokens) const {
    std::erase_if(tokens,
                  [&](Token token) { return !tokenizer_.is_special(token) && !is_listed(token); });
    return tokens;
  }

  std::optional<Token> first_listed(const std::vector<Token>& tokens) const {
    const auto found = std::ranges::find_if(tokens, [&](Token token) { return is_listed(token); });
    return found == tokens.end() ? std::nullopt : std::optional(*found);
  }

  // A listed token wins over the first special one, unless only the whole conversation ends with
  // it, as with Phi's end of text.
  void find_reply_end(const std::vector<Token>& after_last,
                      const std::vector<Token>& after_earlier) {
    const std::vector<Token> last = marks(after_last);
    const std::vector<Token> earlier = marks(after_earlier);
    if (last.empty()) {
      ends_.opens_next = true;
      ends_.reply = ends_.earlier = first_listed(earlier);
      return;
    }
    const std::vector<Token> both(last.begin(), std::ranges::mismatch(last, earlier).in1);
    ends_.reply = first_listed(both).value_or(last[0]);
    ends_.earlier = both.empty() && !earlier.empty() ? earlier[0] : ends_.reply;
  }

  void find_header(const jinja::Text& earlier) {
    const jinja::Text prompt = samples_.after_question({}, samples_.plain(), true);
    std::string_view header = own_after(earlier, samples_.origin(0));
    header = header.substr(0, common_length(header, own_after(prompt, samples_.origin(0))));
    const std::string_view end = tokenizer_.bytes(*ends_.reply);
    if (const std::size_t at = header.rfind(end); at != kNowhere) {
      header.remove_prefix(at + end.size());
    }
    if (ends_.reply == ends_.earlier && !ends_.opens_next) {
      ends_.header = trim_left(header, is_space);
    }
  }

  void find_call_end() {
    const RenderOptions& options = samples_.with_tool();
    Message reply =
        bound_.habits.has_calls(options) ? TemplateSamples::calling() : stand_in("assistant");
    const jinja::Text called = samples_.after_question({reply}, options);
    const jinja::Text answered = samples_.after_question({reply, stand_in("tool")}, options);
    const jinja::Origin arguments = samples_.origin(1, MessagePart::call_arguments);
    const std::vector<Token> after = marks(encode(own_after(called, arguments)));
    if (ends_.opens_next) {
      ends_.call = first_listed(encode(own_after(answered, arguments)));
    } else if (!after.empty() && std::ranges::count(after, *ends_.reply) == 0) {
      ends_.call = first_listed(after).value_or(after.back());
    }
    ends_.call = ends_.call.value_or(*ends_.reply);
    find_frame(called, answered);
  }

  // Tags that end a reply, or that the template writes around other turns and not in a reply.
  void find_frame(const jinja::Text& called, const jinja::Text& answered) {
    const RenderOptions& options = samples_.with_tool();
    const jinja::Text prompt = samples_.after_question({}, options, true);
    const jinja::Text told = samples_.whole({stand_in("system"), stand_in("user")}, options, true);
    const jinja::Text turn = called.slice(end_of(called, samples_.origin(0)));
    const std::string_view said =
        turn.bytes().substr(common_length(turn.bytes(), own_after(prompt, samples_.origin(0))));
    ends_.frame = listed_;
    ends_.frame.insert(ends_.frame.end(), {*ends_.reply, *ends_.earlier, *ends_.call});
    for (const Token token : encode(concat(prompt.bytes(), told.bytes(), answered.bytes()))) {
      const std::string_view tag = tokenizer_.bytes(token);
      if (tokenizer_.is_tag(token) && said.find(tag) == kNowhere && tag != kThinkOpen &&
          tag != kThinkClose) {
        ends_.frame.push_back(token);
      }
    }
  }

  const BoundTemplate& bound_;
  TemplateSamples samples_;
  const Tokenizer& tokenizer_;
  const std::vector<Token>& listed_;
  TurnEnds ends_;
};

}  // namespace cohort::detail
