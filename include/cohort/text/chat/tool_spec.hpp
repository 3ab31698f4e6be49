// What a model is told about a tool, and how it asks for one.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/json.hpp"

namespace cohort {

struct ToolSpec {
  std::string name{};
  std::string description{};
  OrderedJson parameters{};  ///< The JSON schema of the arguments, or null.

  /// The tool as it was read, under "function". It gives the order of keys, and any further ones.
  OrderedJson written{};
};

struct ToolCall {
  std::string name{};
  OrderedJson arguments = OrderedJson::object();

  /// Why a model's call could not be read. It is empty for a sound call.
  std::string error{};

  /// For a template that ties answers to calls by an id. Without one, the calls are numbered.
  std::string id{};

  bool operator==(const ToolCall&) const = default;
};

namespace detail {

/// OpenAI's form wraps a tool or a call in {"function": …}. It must have a name.
inline const OrderedJson& named_function(const OrderedJson& item, std::string_view what) {
  const OrderedJson& function = item.contains("function") ? item.at("function") : item;
  require(function.contains("name") && function.at("name").is_string(), what,
          " needs a string 'name'");
  return function;
}

/// A bare tool or call in that form.
inline OrderedJson as_function(OrderedJson bare) {
  if (bare.value("type", OrderedJson()) == "function") {
    bare.erase("type");
  }
  return {{"type", "function"}, {"function", std::move(bare)}};
}

/// The arguments may be under `arguments` or `parameters`, as an object or as its text.
inline ToolCall call_from_json(const OrderedJson& item, std::string_view what) {
  const OrderedJson& function = named_function(item, what);
  ToolCall call{.name = function.at("name").get<std::string>()};
  const char* key = function.contains("arguments") ? "arguments" : "parameters";
  if (function.contains(key) && function.at(key).is_string()) {
    call.arguments =
        parse_json<OrderedJson>(function.at(key).get<std::string>(), concat(what, "'s ", key));
  } else if (function.contains(key) && !function.at(key).is_null()) {
    call.arguments = function.at(key);
  }
  require(call.arguments.is_object(), what, " needs a JSON object as its '", key, "'");
  return call;
}

}  // namespace detail

/// Reads a list of {"name", "description", "parameters"}, each bare or under "function".
inline std::vector<ToolSpec> tools_from_json(const OrderedJson& list) {
  require(list.is_array(), "tools must be a list, but its type is ", list.type_name());
  std::vector<ToolSpec> tools;
  for (const OrderedJson& item : list) {
    const std::string what = concat("tool ", tools.size() + 1);
    const OrderedJson& function = detail::named_function(item, what);
    const OrderedJson description = function.value("description", OrderedJson());
    const OrderedJson parameters =
        function.value("parameters", function.value("input_schema", OrderedJson()));
    require(description.is_null() || description.is_string(), what,
            " needs a string as its 'description'");
    require(parameters.is_null() || parameters.is_object(), what,
            " needs a JSON schema as its 'parameters'");
    tools.push_back({function.at("name").get<std::string>(),
                     description.is_null() ? "" : description.get<std::string>(), parameters,
                     item.contains("function") ? item : detail::as_function(item)});
    tools.back().written["function"].erase("input_schema");
  }
  return tools;
}

}  // namespace cohort
