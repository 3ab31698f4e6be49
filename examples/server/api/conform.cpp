#include "api/conform.hpp"

#include <algorithm>

namespace cohort::server {
namespace {

/// Where a value stands. Its text is only made for an error.
struct Spot {
  const Spot* outer = nullptr;
  std::string_view key{};
  Index index = -1;

  std::string text() const {
    if (index >= 0) {
      return concat(outer->text(), '[', index, ']');
    }
    return outer == nullptr || outer->outer == nullptr ? std::string(key)
                                                       : concat(outer->text(), '.', key);
  }
};

void conform_at(Json& value, const Json& schema, const Spot&);

bool has_type(const Json& value, const std::string& type) {
  if (type == "integer" && value.is_number_float()) {
    return std::trunc(value.get<double>()) == value.get<double>();
  }
  return type == (value.is_number_integer() && type != "number" ? "integer" : value.type_name());
}

/// Whether a value is of a kind that the schema may take, whatever is inside it.
bool is_candidate(const Json& value, const Json& given) {
  const Json& schema = resolve(given);
  if (schema.contains("anyOf")) {
    return std::ranges::any_of(schema["anyOf"],
                               [&](const Json& one) { return is_candidate(value, one); });
  }
  if (schema.contains("const")) {
    return std::string_view(value.type_name()) == schema["const"].type_name();
  }
  return schema.contains("type") ? has_type(value, schema["type"])
                                 : !schema.contains("oneOf") || value.is_object();
}

std::string kinds_of(const Json& given) {
  const Json& schema = resolve(given);
  std::string text;
  for (const Json& one : schema.value("anyOf", Json::array())) {
    if (const std::string kind = kinds_of(one); text.find(kind) == std::string::npos) {
      text += concat(text.empty() ? "" : " or ", kind);
    }
  }
  for (const Json& one : schema.value("enum", Json::array())) {
    text += concat(text.empty() ? "one of " : ", ", one.dump());
  }
  if (schema.contains("const")) {
    return schema["const"].dump();
  }
  return text.empty() ? schema.value("type", "object") : text;
}

[[noreturn]] void fail_kind(const Json& value, const Json& schema, const Spot& spot) {
  fail(spot.text(), " is ", excerpt(value), ", but this server takes ", kinds_of(schema));
}

void conform_to_any(Json& value, const Json& schema, const Spot& spot) {
  std::vector<const Json*> candidates;
  for (const Json& one : schema["anyOf"]) {
    if (is_candidate(value, one)) {
      candidates.push_back(&one);
    }
  }
  if (candidates.empty()) {
    fail_kind(value, schema, spot);
  }
  for (const Json* one : candidates) {
    try {
      return conform_at(value, *one, spot);
    } catch (const InputError&) {
      if (one == candidates.back()) {
        throw;
      }
    }
  }
}

void conform_to_variant(Json& value, const Json& schema, const Spot& spot) {
  const std::string by = schema["x-by"];
  const Json chosen = field<Json>(value, by, spot.text());
  Json titles;
  for (const Json& variant : schema["oneOf"]) {
    if (variant["title"] == chosen) {
      return conform_at(value, variant, spot);
    }
    titles.push_back(variant["title"]);
  }
  fail_kind(chosen, {{"enum", titles}}, {&spot, by});
}

void conform_fields(Json& value, const Json& schema, const Spot& spot) {
  const Json& properties = schema["properties"];
  const Json required = schema.value("required", Json::array());
  const Json others = schema["additionalProperties"].is_object()
                          ? schema["additionalProperties"].at("enum")
                          : Json::array();
  for (const auto& item : value.items()) {
    if (!properties.contains(item.key()) && std::ranges::count(others, item.value()) == 0) {
      std::vector<std::string> names;
      for (const auto& known : properties.items()) {
        if (!known.value().contains("x-inert")) {
          names.push_back(known.key());
        }
      }
      fail(spot.text(), " sets ", quote(item.key()), " to ", excerpt(item.value()),
           ", which is not served; the options are ", names.empty() ? "none" : join_names(names));
    }
  }
  for (const auto& item : properties.items()) {
    const std::string& name = item.key();
    if (std::ranges::count(required, Json(name)) > 0) {
      require(value.contains(name), spot.text(), ": '", name, "' is missing");
    } else if (value[name].is_null()) {
      value[name] = item.value().value("default", Json());
      if (value[name].is_null()) {
        value.erase(name);
        continue;
      }
    }
    conform_at(value[name], item.value(), {&spot, name});
  }
}

void check_bounds(double amount, const Json& schema, const char* least, const char* most,
                  const char* what, const Spot& spot) {
  if (schema.contains(least) && amount < schema[least].get<double>()) {
    fail(spot.text(), what, amount, "; it must be at least ", schema[least].dump());
  }
  if (schema.contains(most) && amount > schema[most].get<double>()) {
    fail(spot.text(), what, amount, "; it must be at most ", schema[most].dump());
  }
}

void conform_at(Json& value, const Json& schema, const Spot& spot) {
  if (schema.contains("$ref")) {
    conform_at(value, resolve(schema), spot);
  } else if (schema.contains("anyOf")) {
    conform_to_any(value, schema, spot);
  } else if (schema.contains("oneOf")) {
    conform_to_variant(value, schema, spot);
  } else if (!is_candidate(value, schema) ||
             (schema.contains("const") && schema["const"] != value) ||
             (schema.contains("enum") && std::ranges::count(schema["enum"], value) == 0)) {
    fail_kind(value, schema, spot);
  }

  if (value.is_number()) {
    const double number = value;
    check_bounds(number, schema, "minimum", "maximum", " is ", spot);
    if (schema.value("type", "") == "integer") {
      if (std::abs(number) >= 0x1p63) {
        fail(spot.text(), " is ", number, "; it must fit 64 bits");
      }
      value = value.get<Index>();
    }
  } else if (value.is_string()) {
    const std::string& text = value.get_ref<const std::string&>();
    check_bounds(static_cast<double>(text.size()), schema, "minLength", "maxLength",
                 " has the length ", spot);
    if (schema.contains("contentSchema")) {
      value = parse_json(text, spot.text());
      conform_at(value, schema["contentSchema"], spot);
    }
  } else if (value.is_array() && schema.contains("items")) {
    check_bounds(static_cast<double>(value.size()), schema, "minItems", "maxItems",
                 " has the length ", spot);
    for (Index i = 0; i < std::ssize(value); ++i) {
      conform_at(value[i], schema["items"], {&spot, {}, i});
    }
  } else if (schema.contains("properties")) {
    conform_fields(value, schema, spot);
  }
}

}  // namespace

void conform(Json& value, const Json& schema, std::string_view name) {
  conform_at(value, schema, {.key = name});
}

}  // namespace cohort::server
