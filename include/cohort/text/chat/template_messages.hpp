// Gives a conversation to a template in the form that it reads, with each text's origin.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cohort/text/chat/origins.hpp"
#include "cohort/text/chat/tool_text.hpp"

namespace cohort::detail {

/// What a template reads and writes, as rendering samples has shown. The defaults change nothing.
struct TemplateHabits {
  bool needs_system = false;
  bool takes_system = true;
  std::string default_system{};
  bool content_in_parts = false;  ///< It reads only [{"type": "text", "text": …}].
  bool thinks = false;            ///< It has a place for a reply's reasoning.
  bool thinking_in_parts = false;
  bool describes_tools = true;
  bool writes_calls = true;
  bool arguments_as_text = false;
  bool tags_calls = false;  ///< It speaks of <tool_call>.
  bool shows_answers = true;
  bool tags_answers = false;  ///< It puts them in <tool_response>.
  bool counts_turns = false;  ///< A turn's layout depends on how many came before.

  /// Whether tools, calls and answers are all written in our short form.
  bool is_brief(const RenderOptions& options) const {
    return !describes_tools && (!writes_calls || !options.tools.empty());
  }

  bool has_calls(const RenderOptions& options) const {
    return writes_calls || tags_calls || is_brief(options);
  }
};

/// Gives each call that lacks an id one of nine letters and digits, as Mistral's templates demand.
inline std::vector<Message> with_call_ids(std::vector<Message> messages) {
  std::uint64_t count = 0;
  for (Message& message : messages) {
    for (ToolCall& call : message.tool_calls) {
      ++count;
      call.id = call.id.empty() ? "call" + hex(count, 5) : call.id;
    }
  }
  return messages;
}

/// The variable `messages`. Roles and keys count as the template's own text, since they are ours.
class TemplateMessages {
 public:
  TemplateMessages(const TemplateHabits& habits, const RenderOptions& options)
      : habits_(habits), options_(options), is_brief_(habits.is_brief(options)) {}

  jinja::Value of(const std::vector<Message>& messages) && {
    jinja::Text tools;
    if (is_brief_ && !options_.tools.empty()) {
      tools = open_with_tools(messages);
    }
    for (std::size_t i = list_.empty() || messages[0].role != "system" ? 0 : 1; i < messages.size();
         ++i) {
      if (messages[i].role == "tool") {
        add_answer(messages, i);
        continue;
      }
      jinja::Text content = messages[i].role == "user" ? std::exchange(tools, {}) : jinja::Text();
      content.add(messages[i].content, message_origin(i));
      add_message(messages[i], i, std::move(content));
    }
    return jinja::list(std::move(list_));
  }

 private:
  using Members = std::vector<std::pair<std::string_view, jinja::Value>>;

  static jinja::Value object(const Members& members) {
    jinja::Contents contents;
    for (const auto& [name, value] : members) {
      jinja::add_member(contents, name, value);
    }
    return jinja::make(jinja::Kind::dict, std::move(contents));
  }

  static jinja::Value part(std::string_view type, const jinja::Value& text) {
    return object({{"type", jinja::string(type)}, {type, text}});
  }

  Members turn(std::string_view role, jinja::Text content) const {
    const jinja::Value text = jinja::string(std::move(content));
    return {{"role", jinja::string(role)},
            {"content", habits_.content_in_parts ? jinja::list({part("text", text)}) : text}};
  }

  // Adds the system message with the tools. Without that role, they are to open the user's.
  jinja::Text open_with_tools(const std::vector<Message>& messages) {
    jinja::Text text;
    const bool given = messages[0].role == "system";
    if (habits_.takes_system && (given || !habits_.default_system.empty())) {
      text.add(given ? messages[0].content : habits_.default_system,
               given ? message_origin(0) : jinja::kOwn);
      text.add("\n\n");
    }
    add_brief_tools(text, options_.tools, kFromTools);
    if (habits_.takes_system) {
      list_.push_back(object(turn("system", std::move(text))));
      return {};
    }
    text.add("\n\n");
    return text;
  }

  void add_message(const Message& message, std::size_t index, jinja::Text content) {
    require(message.tool_calls.empty() || habits_.has_calls(options_),
            "the chat template has no place for tool_calls; write them into the content, as the "
            "model does");
    std::vector<jinja::Value> calls;
    for (const ToolCall& call : message.tool_calls) {
      const jinja::Value name =
          jinja::string(repair_utf8(call.name), message_origin(index, MessagePart::call_names));
      jinja::Value arguments =
          jinja::from_json(call.arguments, message_origin(index, MessagePart::call_arguments));
      if (is_brief_ || !habits_.writes_calls) {
        add_hermes_call(content, name.text(), jinja::to_json(arguments));
        continue;
      }
      arguments = habits_.arguments_as_text ? jinja::string(jinja::to_json(arguments)) : arguments;
      calls.push_back(object({{"id", jinja::string(repair_utf8(call.id), kFromSettings)},
                              {"type", jinja::string("function")},
                              {"function", object({{"name", name}, {"arguments", arguments}})}}));
    }
    Members members = turn(message.role, std::move(content));
    if (!calls.empty()) {
      members.emplace_back("tool_calls", jinja::list(std::move(calls)));
    }
    if (message.reasoning_content) {
      add_thinking(members, jinja::string(*message.reasoning_content,
                                          message_origin(index, MessagePart::thinking)));
    }
    list_.push_back(object(members));
    caller_ = index;
  }

  void add_thinking(Members& members, const jinja::Value& thinking) const {
    if (habits_.thinking_in_parts) {
      jinja::Value& content = members[1].second;
      content =
          jinja::list({part("thinking", thinking),
                       habits_.content_in_parts ? content.items()[0] : part("text", content)});
      return;
    }
    for (const std::string_view key : {"reasoning_content", "thinking", "reasoning"}) {
      members.emplace_back(key, thinking);
    }
  }

  void add_answer(const std::vector<Message>& messages, std::size_t index) {
    const bool as_user = is_brief_ || !habits_.shows_answers;
    const std::string& given = messages[index].content;
    jinja::Text text(as_user || habits_.tags_answers ? without_response_tags(given) : given,
                     message_origin(index));
    if (as_user) {
      answers_.add(answers_.size() > 0 ? "\n<tool_response>\n" : "<tool_response>\n");
      answers_.add(text);
      answers_.add("\n</tool_response>");
      if (index + 1 == messages.size() || messages[index + 1].role != "tool") {
        list_.push_back(object(turn("user", std::exchange(answers_, {}))));
      }
      return;
    }
    Members members = turn("tool", std::move(text));
    const std::vector<ToolCall>& calls = messages[caller_].tool_calls;
    if (const std::size_t place = index - caller_ - 1; place < calls.size()) {
      members.emplace_back("tool_call_id",
                           jinja::string(repair_utf8(calls[place].id), kFromSettings));
      members.emplace_back("name", jinja::string(repair_utf8(calls[place].name),
                                                 message_origin(caller_, MessagePart::call_names)));
    }
    list_.push_back(object(members));
  }

  const TemplateHabits& habits_;
  const RenderOptions& options_;
  bool is_brief_;
  std::vector<jinja::Value> list_;
  jinja::Text answers_;     // that wait for the last of their turn
  std::size_t caller_ = 0;  // the latest message that is no answer
};

}  // namespace cohort::detail
