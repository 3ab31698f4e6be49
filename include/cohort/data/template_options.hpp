// What a row tells the chat template: its tools, whether to think, and any other variables.
#pragma once

#include <string>

#include "cohort/data/row.hpp"
#include "cohort/text/chat/message.hpp"

namespace cohort::detail {

/// A table's cells are strings, and pandas writes a column with gaps as numbers.
inline bool flag_of(const Json& value, const std::string& what) {
  const std::string text = column_key(plain_text(value));
  require(is_among(text, {"true", "false", "1", "0", "1.0", "0.0"}), what,
          " must be true or false, not ", excerpt(value));
  return text[0] == 't' || text[0] == '1';
}

/// TRL and ms-swift have `chat_template_kwargs`, and verl a column `enable_thinking`.
inline RenderOptions options_of(const Row& row, RenderOptions options) {
  if (const OrderedJson tools = row.in_order("tools"); !tools.is_null()) {
    options.tools = tools_from_json(tools);
  }
  const std::string what = row.where() + ": 'chat_template_kwargs'";
  OrderedJson given = row.in_order("chat_template_kwargs");
  if (is_blank(given)) {
    given = OrderedJson::object();
  } else if (given.is_string()) {
    given = parse_json<OrderedJson>(given.get<std::string>(), what);
  }
  require(given.is_object(), what, " must be an object");
  if (const Json flag = row.in_order("enable_thinking"); !is_blank(flag)) {
    options.kwargs["enable_thinking"] = flag_of(flag, row.where() + ": 'enable_thinking'");
  }
  for (const auto& item : given.items()) {
    if (item.value().is_null()) {
      continue;
    }
    if (item.key() == "enable_thinking") {
      options.kwargs[item.key()] = flag_of(item.value(), what + ": enable_thinking");
      continue;
    }
    if (item.key() == "date_string") {
      options.date = field<std::string>(given, item.key(), what);
    }
    options.kwargs[item.key()] = item.value();
  }
  if (options.kwargs.contains("enable_thinking")) {
    options.enable_thinking = !forbids_thinking(options);
  }
  return options;
}

}  // namespace cohort::detail
