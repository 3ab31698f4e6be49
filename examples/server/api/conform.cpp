#include "api/conform.hpp"

#include <valijson/adapters/nlohmann_json_adapter.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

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

std::function<bool(const Json&)> fits(const Json& schema) {
  using Adapter = valijson::adapters::NlohmannJsonAdapter;
  const auto parsed = std::make_shared<valijson::Schema>();
  valijson::SchemaParser().populateSchema(Adapter(schema), *parsed);
  return [parsed](const Json& value) {
    return valijson::Validator().validate(*parsed, Adapter(value), nullptr);
  };
}

/// The list at `key`, which may be absent. Iterating over a single value gives that value.
const Json& all_of(const Json& schema, const char* key) {
  static const Json kNone;
  return schema.contains(key) ? schema[key] : kNone;
}

bool lists(const Json& schema, const char* key, const Json& item) {
  return std::ranges::count(all_of(schema, key), item) > 0;
}

/// What a schema takes, in words. That null stands for the default goes without saying.
std::string kinds_of(const Json& schema) {
  std::string text = schema.contains("oneOf") ? "object" : "";
  const auto add = [&](const std::string& kind) {
    if (kind != "null" && text.find(kind) == std::string::npos) {
      text += concat(text.empty() ? "" : " or ", kind);
    }
  };
  for (const Json& one : all_of(schema, "anyOf")) {
    add(kinds_of(one));
  }
  for (const Json& type : all_of(schema, "type")) {
    add(type);
  }
  for (const Json& one : all_of(schema, schema.contains("enum") ? "enum" : "const")) {
    add(one.dump());
  }
  return text.empty() ? "null" : text;
}

[[noreturn]] void fail_kind(const Json& value, const Json& schema, const Spot& spot) {
  fail(spot.text(), " is ", excerpt(value), ", but this server takes ", kinds_of(schema));
}

const Json& chosen_variant(const Json& object, const Json& schema, const Spot& spot) {
  const std::string by = schema["discriminator"]["propertyName"];
  const Json chosen = field<Json>(object, by, spot.text());
  Json names;
  for (const Json& variant : schema["oneOf"]) {
    names.push_back(variant_name(schema, variant));
    if (names.back() == chosen) {
      return variant;
    }
  }
  fail_kind(chosen, {{"enum", names}}, {&spot, by});
}

/// Does what valijson does not: defaults, JSON within strings, and 2.0 as an integer.
void prepare(Json& value, const Json& schema, const Spot& spot) {
  for (const Json& one : all_of(schema, "anyOf")) {
    prepare(value, one, spot);
  }
  if (value.is_number() && lists(schema, "type", "integer")) {
    const double number = value;
    if (std::abs(number) >= 0x1p63) {
      fail(spot.text(), " is ", number, "; it must fit 64 bits");
    }
    value = std::trunc(number) == number ? Json(value.get<Index>()) : value;
  } else if (value.is_string() && schema.contains("contentSchema")) {
    value = parse_json(value.get_ref<const std::string&>(), spot.text());
    prepare(value, schema["contentSchema"], spot);
    if (!value.is_object()) {
      fail_kind(value, schema["contentSchema"], spot);
    }
  } else if (value.is_string() && schema.contains("maxLength")) {
    // In bytes, since valijson stops counting at a NUL.
    const std::size_t length = value.get_ref<const std::string&>().size();
    require(length <= schema["maxLength"], spot.text(), " has the length ", length,
            "; it must be at most ", schema["maxLength"].dump());
  } else if (value.is_array() && schema.contains("items")) {
    for (Index i = 0; i < std::ssize(value); ++i) {
      prepare(value[i], schema["items"], {&spot, {}, i});
    }
  } else if (value.is_object() && schema.contains("oneOf")) {
    prepare(value, chosen_variant(value, schema, spot), spot);
  } else if (value.is_object()) {
    for (const auto& [key, property] : all_of(schema, "properties").items()) {
      if (!lists(schema, "required", key) && value[key].is_null()) {
        value[key] = property.value("default", Json());
        if (value[key].is_null()) {
          value.erase(key);
        }
      }
      if (value.contains(key)) {
        prepare(value[key], property, {&spot, key});
      }
    }
  }
}

void blame(const Json& value, const Json& schema, const Spot&);

/// Throws unless the value fits. valijson's own errors name neither the value nor the choices.
void explain(const Json& value, const Json& schema, const Spot& spot) {
  if (!fits(schema)(value)) {
    blame(value, schema, spot);
    fail_kind(value, schema, spot);
  }
}

void blame_field(const Json& object, const Json& schema, const Spot& spot) {
  const auto is_harmless = fits(schema["additionalProperties"]);
  std::vector<std::string> names;
  for (const auto& [key, property] : schema["properties"].items()) {
    if (!property.contains("x-inert")) {
      names.push_back(key);
    }
  }
  for (const auto& [key, value] : object.items()) {
    if (!schema["properties"].contains(key) && !is_harmless(value)) {
      fail(spot.text(), " sets ", quote(key), " to ", excerpt(value),
           ", which is not served; the options are ", names.empty() ? "none" : join_names(names));
    }
  }
  for (const auto& [key, property] : schema["properties"].items()) {
    if (object.contains(key)) {
      explain(object[key], property, {&spot, key});
    } else {
      require(!lists(schema, "required", key), spot.text(), ": '", key, "' is missing");
    }
  }
}

/// Throws if it finds a field, an item or a bound that is at fault.
void blame(const Json& value, const Json& schema, const Spot& spot) {
  const Json& choices = all_of(schema, "anyOf");
  std::for_each(choices.rbegin(), choices.rend(), [&](auto& one) { blame(value, one, spot); });
  if (value.is_object() && schema.contains("oneOf")) {
    blame(value, chosen_variant(value, schema, spot), spot);
  } else if (value.is_object() && schema.contains("properties")) {
    blame_field(value, schema, spot);
  } else if (value.is_array() && schema.contains("items")) {
    const auto item = std::find_if_not(value.begin(), value.end(), fits(schema["items"]));
    if (item != value.end()) {
      explain(*item, schema["items"], {&spot, {}, item - value.begin()});
    }
  }
  for (const std::string bound : {"minimum", "maximum", "minItems", "maxItems", "minLength"}) {
    if (schema.contains(bound) && !fits({{bound, schema[bound]}})(value)) {
      fail(spot.text(), " is ", excerpt(value), value.is_number() ? "; it" : "; its length",
           " must be at ", bound.starts_with("min") ? "least " : "most ", schema[bound].dump());
    }
  }
}

}  // namespace

Conform conform_to(const Json& schema) {
  return [&schema, is_valid = fits(schema)](Json& value, std::string_view name) {
    prepare(value, schema, {.key = name});
    if (!is_valid(value)) {
      explain(value, schema, {.key = name});
    }
  };
}

}  // namespace cohort::server
