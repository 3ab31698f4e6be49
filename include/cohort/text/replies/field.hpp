// One field of a response template: its marks, and how its text becomes tool calls.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/chat/tool_spec.hpp"
#include "cohort/text/replies/content.hpp"

namespace cohort::detail {

enum class ReplyPart : std::uint8_t { thinking, content, calls };

/// The source of the pattern that `key` gives as texts, or `key_pattern` as a pattern.
inline std::optional<std::string> mark_source(const Json& settings, const std::string& key,
                                              const std::string& what) {
  const Json* plain = find_field(settings, key, what);
  if (find_field(settings, key + "_pattern", what) != nullptr) {
    require(plain == nullptr, what, ": give either '", key, "' or '", key, "_pattern'");
    return field<std::string>(settings, key + "_pattern", what);
  }
  if (plain == nullptr) {
    return std::nullopt;
  }
  const auto texts = plain->is_string() ? std::vector{plain->get<std::string>()}
                                        : field<std::vector<std::string>>(settings, key, what);
  require(!texts.empty() && std::ranges::count(texts, "") == 0, what, ": '", key, "' is empty");
  return Mark::any_of(texts);
}

struct ReplyField {
  ReplyField(const std::string& name, const Json& settings, const std::string& what)
      : part(part_named(name, settings, what)),
        parser(field<std::string>(settings, "content", what, "text"),
               settings.value("content_args", Json::object()), what + ".content_args"),
        join(field<std::string>(settings, "join", what, parser.strips() ? "\n" : "")),
        transform_(settings.value("transform", Json())),
        each_(field<bool>(settings, "transform_each", what, false)) {
    if (std::optional<std::string> source = mark_source(settings, "open", what)) {
      // Such a mark looks ahead for the end of thinking that the prompt may have opened. If it
      // fails at the start it fails everywhere, and to try would take quadratic time.
      const bool looks_ahead = part == ReplyPart::thinking && source->ends_with("</think>)");
      open.emplace(looks_ahead ? concat(R"(\A(?:\s*<think>|)", *source, ')') : *source,
                   what + ": 'open_pattern'");
    }
    if (const std::optional<std::string> source = mark_source(settings, "close", what)) {
      close.emplace(*source, what + ": 'close_pattern'");
    }
    require(part == ReplyPart::calls || (parser.is_text() && transform_.is_null()), what,
            " must be text, without a 'transform'");
    require(part == ReplyPart::content || open, what, " needs 'open' or 'open_pattern'");
    require(!each_ || !transform_.is_null(), what, ": 'transform_each' needs a 'transform'");
    list_placeholders(transform_, what);
  }

  /// Adds to `scope` what a match of one of its marks gives to the transform.
  void capture(const Mark& mark, const Mark::Match& match, OrderedJson& scope) const {
    for (const std::string& name : placeholders_) {
      if (const std::optional<std::string_view> text = mark.captured(match, name)) {
        scope[name] = *text;
      }
    }
  }

  /// The calls between its marks. Throws an InputError that tells the model what is wrong.
  std::vector<ToolCall> calls(std::string_view text, OrderedJson scope,
                              ReadingBudget& budget) const {
    OrderedJson value = parser.parse(text, budget);
    if (each_) {
      require(value.is_array(), "the tool calls must be a list");
      for (OrderedJson& item : value) {
        require(item.is_object(), "each tool call must be a JSON object");
        budget.spend(scope.dump().size());
        item.insert(scope.begin(), scope.end());
        item = fill(transform_, item, budget);
      }
    } else if (!transform_.is_null()) {
      scope["content"] = std::move(value);
      value = fill(transform_, scope, budget);
    }
    std::vector<ToolCall> found;
    for (const OrderedJson& item : value.is_array() ? value : OrderedJson::array({value})) {
      found.push_back(call_from_json(item, "the tool call"));
    }
    require(!found.empty(), "the list of tool calls is empty");
    return found;
  }

  ReplyPart part;
  ContentParser parser;
  std::string join;          ///< Goes between two stretches of its text.
  std::optional<Mark> open;  ///< Without one, the field has the text that no other has.
  std::optional<Mark> close;

 private:
  static ReplyPart part_named(const std::string& name, const Json& settings,
                              const std::string& what) {
    check_settings(settings,
                   {"open", "open_pattern", "close", "close_pattern", "content", "content_args",
                    "repeats", "join", "optional", "transform", "transform_each"},
                   what);
    if (is_among(name, {"reasoning_content", "reasoning", "thinking"})) {
      return ReplyPart::thinking;
    }
    require(name == "content" || name == "tool_calls", what,
            " has no place in a message; use reasoning_content, content or tool_calls");
    return name == "content" ? ReplyPart::content : ReplyPart::calls;
  }

  // The keys of a text such as "{content.args}", and none of any other value.
  static std::vector<std::string> path_of(const Json& value) {
    const std::string text = value.is_string() ? value.get<std::string>() : "";
    std::vector<std::string> keys;
    if (text.starts_with('{') && text.find_first_of("{}\" ", 1) == text.size() - 1) {
      for (std::size_t at = 1; at + 1 < text.size(); at += keys.back().size() + 1) {
        keys.push_back(text.substr(at, text.find_first_of(".}", at) - at));
      }
    }
    return keys;
  }

  void list_placeholders(const Json& shape, const std::string& what) {
    constexpr std::size_t kMostPlaceholders = 16;
    if (shape.is_structured()) {
      for (const Json& item : shape) {
        list_placeholders(item, what);
      }
    } else if (const std::vector<std::string> path = path_of(shape); !path.empty()) {
      placeholders_.push_back(path[0]);
      require(placeholders_.size() <= kMostPlaceholders, what, ": 'transform' has more than ",
              kMostPlaceholders, " placeholders");
    } else {
      const std::string text = shape.is_string() ? shape.get<std::string>() : "";
      require(text == "{}" || text.find('}', text.find('{')) == text.npos, what,
              ": 'transform' mixes a placeholder with text in ", excerpt(shape));
    }
  }

  static OrderedJson fill(const Json& shape, const OrderedJson& scope, ReadingBudget& budget) {
    constexpr std::size_t kStepsPerValue = 32;
    budget.spend(kStepsPerValue + (shape.is_string() ? plain_text(shape).size() : 0));
    if (shape.is_structured()) {
      OrderedJson filled = shape.is_array() ? OrderedJson::array() : OrderedJson::object();
      for (const auto& item : shape.items()) {
        OrderedJson& place = shape.is_array() ? filled.emplace_back() : filled[item.key()];
        place = fill(item.value(), scope, budget);
      }
      return filled;
    }
    const OrderedJson* value = &scope;
    for (const std::string& key : path_of(shape)) {
      require(value->contains(key), "the tool call lacks its '", key, "'");
      value = &value->at(key);
    }
    return value == &scope ? OrderedJson(shape) : *value;
  }

  Json transform_;
  bool each_;
  std::vector<std::string> placeholders_;
};

/// `text` as the first type of the JSON schema that it can be, or else as it is.
inline OrderedJson typed_by_schema(const OrderedJson& text, const OrderedJson& schema) {
  if (!text.is_string() || !schema.is_object()) {
    return text;
  }
  const OrderedJson declared = schema.value("type", OrderedJson::array());
  OrderedJson types = declared.is_array() ? declared : OrderedJson::array({declared});
  if (schema.value("nullable", OrderedJson()) == true) {
    types.push_back("null");
  }
  for (const OrderedJson& type : types) {
    if (const auto value = value_of_type(text.get<std::string>(), plain_text(type))) {
      return *value;
    }
  }
  for (const char* key : {"anyOf", "oneOf"}) {
    for (const OrderedJson& choice : schema.value(key, OrderedJson())) {
      if (OrderedJson value = typed_by_schema(text, choice); !value.is_string()) {
        return value;
      }
    }
  }
  return text;
}

/// Gives arguments that were written as bare text the types that their tool declares.
inline void type_arguments(ToolCall& call, const std::vector<ToolSpec>& tools) {
  const auto tool = std::ranges::find(tools, call.name, &ToolSpec::name);
  if (tool == tools.end() || !tool->parameters.contains("properties")) {
    return;
  }
  const OrderedJson& properties = tool->parameters.at("properties");
  for (const auto& item : call.arguments.items()) {
    if (properties.contains(item.key())) {
      item.value() = typed_by_schema(item.value(), properties.at(item.key()));
    }
  }
}

}  // namespace cohort::detail
