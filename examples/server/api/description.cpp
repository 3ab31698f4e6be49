#include "api/description.hpp"

#include <yaml-cpp/yaml.h>

namespace cohort::server {

extern const char* const kApiYaml;

namespace {

constexpr std::string_view kSchemas = "#/components/schemas/";

/// Keeps the order of `fields`, as a list of pairs, since the client's arguments follow it.
Json from_yaml(const YAML::Node& node, bool ordered = false) {
  if (node.IsScalar()) {
    const bool plain = node.Tag() != "!" && Json::accept(node.Scalar());
    return plain ? Json::parse(node.Scalar()) : Json(node.Scalar());
  }
  Json value = node.IsNull() ? Json() : node.IsMap() && !ordered ? Json::object() : Json::array();
  for (const auto& item : node) {
    if (node.IsSequence()) {
      value.push_back(from_yaml(item));
    } else if (const std::string& key = item.first.Scalar(); ordered) {
      value.push_back(Json::array({key, from_yaml(item.second)}));
    } else {
      value[key] = from_yaml(item.second, key == "fields" || key == "inert");
    }
  }
  return value;
}

Json content(const std::string& type, Json schema) {
  return {{type, {{"schema", std::move(schema)}}}};
}

class Expansion {
 public:
  explicit Expansion(Json source) : source_(std::move(source)) {}

  Json document() const {
    Json whole{{"openapi", "3.1.0"}, {"x-not-served", source_.at("not_served")}};
    whole["info"] = {{"title", source_.at("title")},
                     {"description", source_.at("description")},
                     {"version", COHORT_VERSION}};
    whole["components"]["securitySchemes"]["key"] = {{"type", "http"}, {"scheme", "bearer"}};
    for (const auto& item : source_.at("schemas").items()) {
      whole["components"]["schemas"][item.key()] = schema(item.value());
    }
    for (const auto& item : source_.at("operations").items()) {
      Index copy = 0;
      for (const Json& route : item.value().at("routes")) {
        add_route(whole["paths"], item.key(), item.value(), route, ++copy);
      }
    }
    return whole;
  }

 private:
  Json named(const std::string& text) const {
    if (text.find('|') != std::string::npos) {
      Json choices;
      for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
        end = std::min(text.find('|', at), text.size());
        choices.push_back(named(text.substr(at, end - at)));
      }
      return {{"anyOf", choices}};
    }
    if (text.ends_with("[]")) {
      return {{"type", "array"}, {"items", named(text.substr(0, text.size() - 2))}};
    }
    if (source_.at("schemas").contains(text)) {
      return {{"$ref", concat(kSchemas, text)}};
    }
    for (const char* type : {"string", "integer", "number", "boolean", "object", "array", "null"}) {
      if (text == type) {
        return {{"type", text}};
      }
    }
    require(text == "any", "api.yaml: there is no schema ", quote(text));
    return Json::object();
  }

  /// Puts the fields of `from` before those of `to`.
  void inherit(Json& to, const Json& from) const {
    for (const char* key : {"fields", "inert"}) {
      Json pairs = from.value(key, Json::array());
      for (const Json& pair : to.value(key, Json::array())) {
        pairs.push_back(pair);
      }
      to[key] = pairs;
    }
  }

  Json with_inherited(Json source) const {
    Json bases = source.value("with", Json::array());
    source.erase("with");
    for (auto base = bases.rbegin(); base != bases.rend(); ++base) {
      inherit(source, with_inherited(source_.at("schemas").at(base->get<std::string>())));
    }
    return source;
  }

  void add_field(Json& object, std::string name, const Json& source, bool inert) const {
    Json property = schema(source);
    if (name.ends_with('!')) {
      name.pop_back();
      if (!object["properties"].contains(name)) {
        object["required"].push_back(name);
      }
    } else {
      Json optional;
      for (const char* key : {"default", "description"}) {
        if (property.contains(key)) {
          optional[key] = property[key];
          property.erase(key);
        }
      }
      optional["anyOf"] = property.value("anyOf", Json::array({property}));
      optional["anyOf"].push_back({{"type", "null"}});
      property = optional;
    }
    if (inert) {
      property["x-inert"] = true;
    }
    object["properties"][name] = property;
  }

  Json schema(const Json& given) const {
    if (given.is_string()) {
      return named(given);
    }
    const Json source = with_inherited(given);
    Json result = source.contains("is") ? named(source["is"]) : Json::object();
    if (source.contains("by")) {
      const std::string by = source["by"];
      result["x-by"] = by;
      for (const auto& item : source.at("variants").items()) {
        Json variant = with_inherited(item.value());
        inherit(variant, {{"fields", Json::array({{by + "!", {{"const", item.key()}}}})}});
        inherit(variant, source);
        result["oneOf"].push_back(schema(variant));
        result["oneOf"].back()["title"] = item.key();
      }
    } else if (source.contains("fields") || source.contains("inert")) {
      result = {
          {"type", "object"}, {"properties", Json::object()}, {"additionalProperties", false}};
      for (const std::string key : {"fields", "inert"}) {
        for (const Json& pair : source.value(key, Json::array())) {
          add_field(result, pair[0], pair[1], key == "inert");
        }
      }
    }
    for (const auto& item : source.items()) {
      const std::string& key = item.key();
      if (key == "items" || key == "contentSchema" || key == "x-result") {
        result[key] = schema(item.value());
      } else if (key == "anyOf") {
        for (const Json& choice : item.value()) {
          result[key].push_back(schema(choice));
        }
      } else if (key != "is" && key != "by" && key != "variants" && key != "fields" &&
                 key != "inert") {
        result[key] = item.value();
      }
    }
    return result;
  }

  Json parameters(const Json& source, const std::string& path) const {
    Json list = Json::array();
    const auto add = [&](const std::string& name, const std::string& in, const Json& kind) {
      list.push_back({{"name", name}, {"in", in}, {"required", in != "query"}, {"schema", kind}});
    };
    for (std::size_t at = 0; (at = path.find('{', at)) != std::string::npos; ++at) {
      add(path.substr(at + 1, path.find('}', at) - at - 1), "path", named("string"));
    }
    const Json query = source.value("query", Json::object());
    for (const auto& item : query.items()) {
      add(item.key(), "query", schema(item.value()));
    }
    if (source.contains("session")) {
      add("X-Twinkle-Session-Id", "header", named("string"));
    }
    return list;
  }

  void add_route(Json& paths, const std::string& name, const Json& source, const std::string& route,
                 Index copy) const {
    std::string method = route.substr(0, route.find(' '));
    std::string path = route.substr(method.size() + 1);
    Json operation{{"operationId", copy == 1 ? name : concat(name, '_', copy)},
                   {"summary", source.at("summary")},
                   {"x-name", name},
                   {"x-pattern", path}};
    std::erase(path, '*');
    operation["parameters"] = parameters(source, path);
    for (const std::string key : {"client", "handle", "free"}) {
      if (source.contains(key)) {
        operation["x-" + key] = source[key];
      }
    }
    if (!source.contains("open")) {
      operation["security"] = Json::array({{{"key", Json::array()}}});
    }
    if (source.contains("body")) {
      operation["requestBody"]["content"] = content("application/json", schema(source["body"]));
      operation["requestBody"]["required"] = true;
    }
    Json& replies = operation["responses"];
    replies["200"]["description"] = "The result.";
    replies["200"]["content"] =
        source.contains("type")
            ? content(source["type"], named("string"))
            : content("application/json", schema(source.value("reply", Json("Ok"))));
    if (source.contains("streams")) {
      replies["200"]["content"]["text/event-stream"] = Json::object();
    }
    for (const char* status : {"4XX", "5XX"}) {
      replies[status] = {
          {"description", "What went wrong."},
          {"content", content("application/json", named(source.value("error", "Error")))}};
    }
    std::ranges::transform(method, method.begin(), [](char letter) { return letter - 'A' + 'a'; });
    paths[path][method] = operation;
  }

  const Json source_;
};

}  // namespace

const Json& openapi() {
  static const Json document = Expansion(from_yaml(YAML::Load(kApiYaml))).document();
  return document;
}

const Json& resolve(const Json& schema) {
  const auto reference = schema.find("$ref");
  if (reference == schema.end()) {
    return schema;
  }
  const std::string name = reference->get_ref<const std::string&>().substr(kSchemas.size());
  return openapi()["components"]["schemas"].at(name);
}

}  // namespace cohort::server
