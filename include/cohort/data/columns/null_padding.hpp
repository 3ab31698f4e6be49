// Removes the nulls with which Arrow pads every object of a column to the same keys.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "cohort/text/chat/message.hpp"

namespace cohort::detail {

/// Adds a key that the object lacks, without the search that would make wide objects slow.
inline void append_member(OrderedJson& object, const std::string& key, OrderedJson value) {
  object.get_ref<OrderedJson::object_t&>().emplace_back(key, std::move(value));
}

/// A null is no schema and no keyword's value, but it may be a default or a constant.
inline OrderedJson without_padding(const OrderedJson& schema, bool of_properties = false) {
  if (!schema.is_structured()) {
    return schema;
  }
  OrderedJson kept = schema.is_array() ? OrderedJson::array() : OrderedJson::object();
  for (auto item = schema.begin(); item != schema.end(); ++item) {
    if (schema.is_array()) {
      kept.push_back(without_padding(*item));
    } else if (!of_properties && (item.key() == "default" || item.key() == "const")) {
      append_member(kept, item.key(), *item);
    } else if (!item->is_null()) {
      append_member(kept, item.key(),
                    without_padding(*item, !of_properties && item.key() == "properties"));
    }
  }
  return kept;
}

inline bool allows_null(const OrderedJson& schema) {
  const auto any = [&](const char* key, const auto& holds) {
    return schema.contains(key) && std::any_of(schema[key].begin(), schema[key].end(), holds);
  };
  return !schema.is_object() ||
         !(schema.contains("type") || schema.contains("anyOf") || schema.contains("oneOf")) ||
         any("type", [](const OrderedJson& type) { return type == "null"; }) ||
         any("anyOf", allows_null) || any("oneOf", allows_null) ||
         schema.value("nullable", OrderedJson()) == true ||
         (schema.contains("default") && schema["default"].is_null());
}

/// Drops the null arguments that the schema has no property for, or does not allow.
inline void drop_padding(OrderedJson& value, const OrderedJson& schema) {
  if (value.is_array() && schema.contains("items")) {
    for (OrderedJson& item : value) {
      drop_padding(item, schema["items"]);
    }
  }
  if (!value.is_object() || !schema.contains("properties")) {
    return;
  }
  const OrderedJson& properties = schema["properties"];
  OrderedJson kept = OrderedJson::object();
  for (auto item = value.begin(); item != value.end(); ++item) {
    const bool listed = properties.contains(item.key());
    if (listed) {
      drop_padding(*item, properties[item.key()]);
    }
    if (!item->is_null() || (listed && allows_null(properties[item.key()]))) {
      append_member(kept, item.key(), std::move(*item));
    }
  }
  value = std::move(kept);
}

inline void drop_padding(std::vector<Message>& messages, const std::vector<ToolSpec>& tools) {
  for (Message& message : messages) {
    for (ToolCall& call : message.tool_calls) {
      if (const auto tool = std::ranges::find(tools, call.name, &ToolSpec::name);
          tool != tools.end()) {
        drop_padding(call.arguments, tool->parameters);
      }
    }
  }
}

}  // namespace cohort::detail
