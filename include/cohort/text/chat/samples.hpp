// Learns a template's habits by rendering small conversations with it.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/text/chat/bound_template.hpp"

namespace cohort::detail {

/// It takes the place of a text whose words do not matter. Its origin shows where it lands.
inline constexpr const char* kStandIn = "x";

inline Message stand_in(std::string role) {
  return {std::move(role), kStandIn};
}

inline ToolCall stand_in_call(std::string name, std::string id) {
  return {.name = std::move(name), .arguments = {{kStandIn, kStandIn}}, .id = std::move(id)};
}

/// Renders what follows a first question. Where the template raises, there is no text.
class TemplateSamples {
 public:
  TemplateSamples(const BoundTemplate& bound, const OrderedJson& kwargs)
      : bound_(bound), plain_{.kwargs = kwargs}, with_tool_(plain_) {
    with_tool_.tools = tools_from_json(OrderedJson::parse(R"([{
      "name": "f", "description": "Does it.", "parameters": {"type": "object", "required": ["x"],
      "properties": {"x": {"type": "string", "description": "What"}}}}])"));
  }

  static Message calling() {
    return {.role = "assistant", .tool_calls = {stand_in_call("f", "call00001")}};
  }

  const RenderOptions& plain() const { return plain_; }
  const RenderOptions& with_tool() const { return with_tool_; }

  /// Why the latest sample that raised did so.
  const std::string& failure() const { return failure_; }

  /// The origin of a message, counted from the question.
  jinja::Origin origin(std::size_t place, MessagePart part = MessagePart::content) const {
    return message_origin(place + (bound_.habits.needs_system ? 1 : 0), part);
  }

  jinja::Text whole(const std::vector<Message>& messages, const RenderOptions& options,
                    bool prompt = false) {
    // A sample needs few steps, and a template that runs away is not to hold up the loading.
    constexpr jinja::Limits kSmall{.steps = 500'000, .bytes = std::size_t{16} << 20};
    try {
      return bound_.render(messages, options, prompt, kSmall);
    } catch (const InputError& error) {
      failure_ = error.what();
      return {};
    }
  }

  jinja::Text after_question(std::vector<Message> more, const RenderOptions& options,
                             bool prompt = false) {
    more.insert(more.begin(), stand_in("user"));
    if (bound_.habits.needs_system) {
      more.insert(more.begin(), stand_in("system"));
    }
    return whole(more, options, prompt);
  }

 private:
  const BoundTemplate& bound_;
  RenderOptions plain_;
  RenderOptions with_tool_;
  std::string failure_;
};

/// Sets a template's habits, one after another. Each sample is rendered with those found so far.
class HabitFinder {
 public:
  HabitFinder(BoundTemplate& bound, const OrderedJson& kwargs)
      : habits_(bound.habits = {}), samples_(bound, kwargs) {}

  void find() && {
    const auto asks = [&] {
      return shows(samples_.after_question({}, samples_.plain(), true), samples_.origin(0));
    };
    if (works(asks, {&habits_.content_in_parts, &habits_.needs_system})) {
      find_system();
      find_tools();
      find_thinking();
      habits_.counts_turns = last_turn(1) != last_turn(2);
    }
  }

 private:
  // Whether `check` holds as things are, or with one of `remedies`, which then stays on.
  template <class Check>
  static bool works(const Check& check, std::initializer_list<bool*> remedies) {
    if (check()) {
      return true;
    }
    for (bool* remedy : remedies) {
      *remedy = true;
      if (check()) {
        return true;
      }
      *remedy = false;
    }
    return false;
  }

  // The default is what stands where a given system message would.
  void find_system() {
    const jinja::Text given =
        samples_.whole({stand_in("system"), stand_in("user")}, samples_.plain(), true);
    const std::size_t end = end_of(given, message_origin(0));
    habits_.takes_system = end != kNowhere;
    if (habits_.takes_system) {
      const jinja::Text other = samples_.whole({stand_in("user")}, samples_.plain(), true);
      const std::string_view bytes = other.bytes();
      if (bytes.size() >= given.size() && bytes.starts_with(given.bytes().substr(0, end - 1)) &&
          bytes.ends_with(given.bytes().substr(end))) {
        habits_.default_system = bytes.substr(end - 1, bytes.size() - given.size() + 1);
      }
    }
  }

  void find_tools() {
    const RenderOptions& options = samples_.with_tool();
    const jinja::Text offered = samples_.after_question({}, options, true);
    jinja::Text called;
    const auto calls = [&] {
      called = samples_.after_question({TemplateSamples::calling()}, options);
      return shows(called, samples_.origin(1, MessagePart::call_arguments));
    };
    const bool writes_calls = works(calls, {&habits_.arguments_as_text});
    const jinja::Text answered = samples_.after_question(
        {writes_calls ? TemplateSamples::calling() : stand_in("assistant"), stand_in("tool")},
        options, true);
    // One that raises does not ignore them, and the user is to see why it raises.
    habits_.describes_tools = offered.size() == 0 || shows(offered, kFromTools);
    habits_.writes_calls = writes_calls;
    habits_.tags_calls = find_own(writes_calls ? called : offered, kCallOpen, 0) != kNowhere;
    habits_.shows_answers = shows(answered, samples_.origin(2));
    habits_.tags_answers = find_own(answered, "<tool_response>", 0) != kNowhere;
  }

  void find_thinking() {
    RenderOptions options = samples_.plain();
    options.enable_thinking = true;
    const auto is_shown = [&](Message reply) {
      reply.reasoning_content = kStandIn;
      const jinja::Text text = samples_.after_question({reply}, options);
      // A template that reads no parts may still print their list, keys and all.
      return shows(text, samples_.origin(1, MessagePart::thinking)) &&
             !(habits_.thinking_in_parts && (find_own(text, "'type'", 0) != kNowhere ||
                                             find_own(text, "\"type\"", 0) != kNowhere));
    };
    const auto thinks = [&] {
      return is_shown(stand_in("assistant")) || is_shown(TemplateSamples::calling());
    };
    habits_.thinks = works(thinks, {&habits_.thinking_in_parts});
  }

  // What follows the last reply of so many, up to the next.
  std::string last_turn(std::size_t replies) {
    std::vector<Message> more;
    for (std::size_t i = 0; i < replies; ++i) {
      more.insert(more.end(), {stand_in("assistant"), stand_in("user")});
    }
    const jinja::Text text = samples_.after_question(more, samples_.plain(), true);
    return std::string(text.slice(end_of(text, samples_.origin(2 * replies - 1))).bytes());
  }

  TemplateHabits& habits_;
  TemplateSamples samples_;
};

}  // namespace cohort::detail
