// A chat template with the variables that transformers gives it.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/text/chat/template_messages.hpp"
#include "cohort/text/jinja/date.hpp"
#include "cohort/text/jinja/template.hpp"

namespace cohort::detail {

struct BoundTemplate {
  jinja::Template source;
  jinja::Contents special_tokens{};  ///< bos_token and the like
  TemplateHabits habits{};

  /// `prompt` stands for `options.add_generation_prompt`.
  jinja::Text render(const std::vector<Message>& messages, const RenderOptions& options,
                     bool prompt, jinja::Limits limits = {}) const {
    jinja::Contents variables = special_tokens;
    add_member(variables, "messages", TemplateMessages(habits, options).of(messages));
    add_member(variables, "add_generation_prompt", jinja::boolean(prompt));
    add_member(variables, "documents", jinja::none());
    std::vector<jinja::Value> tools;
    for (const ToolSpec& tool : options.tools) {
      tools.push_back(jinja::from_json(function_json(tool), kFromTools));
    }
    add_member(variables, "tools", tools.empty() ? jinja::none() : jinja::list(std::move(tools)));
    if (options.enable_thinking) {
      add_member(variables, "enable_thinking", jinja::boolean(*options.enable_thinking));
    }
    if (options.date != kDefaultDate) {
      add_member(variables, "date_string", jinja::string(date_string(options.date), kFromSettings));
    }
    add_kwargs(variables, options.kwargs);
    return source.render(variables, repair_utf8(options.date), limits);
  }

 private:
  static std::string date_string(const std::string& given) {
    const std::optional<jinja::Date> date = jinja::parse_date(given);
    return date && given[4] == '-'
               ? std::string(format_date(*date, jinja::Text("%d %b %Y")).bytes())
               : repair_utf8(given);
  }

  static void add_kwargs(jinja::Contents& variables, const OrderedJson& kwargs) {
    require(kwargs.is_null() || kwargs.is_object(), "chat_template_kwargs must be an object");
    for (auto item = kwargs.begin(); item != kwargs.end(); ++item) {
      require(!is_among(item.key(), {"messages", "tools", "add_generation_prompt", "chat_template",
                                     "continue_final_message"}),
              "chat_template_kwargs cannot set '", item.key(), "'; remove it");
      add_member(variables, repair_utf8(item.key()), jinja::from_json(*item, kFromSettings));
    }
  }
};

}  // namespace cohort::detail
