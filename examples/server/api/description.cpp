#include "api/description.hpp"

#include <yaml-cpp/yaml.h>

namespace cohort::server {

extern const char* const kApiYaml;

namespace {

Json from_yaml(const YAML::Node& node) {
  if (node.IsScalar()) {
    const bool plain = node.Tag() != "!" && Json::accept(node.Scalar());
    return plain ? Json::parse(node.Scalar()) : Json(node.Scalar());
  }
  Json value = node.IsNull() ? Json() : node.IsMap() ? Json::object() : Json::array();
  for (const auto& item : node) {
    if (node.IsSequence()) {
      value.push_back(from_yaml(item));
    } else if (item.first.Scalar() != "<<") {
      value[item.first.Scalar()] = from_yaml(item.second);
    } else {  // yaml-cpp knows no merge key. It adds the keys that are not there yet.
      const Json merged = from_yaml(item.second);
      for (const Json& map : merged.is_array() ? merged : Json::array({merged})) {
        value.insert(map.begin(), map.end());
      }
    }
  }
  return value;
}

Json resolved(Json value) {
  if (value.contains("$ref")) {
    return resolved(openapi().at(Json::json_pointer(value["$ref"].get<std::string>().substr(1))));
  }
  if (value.is_structured()) {
    for (Json& item : value) {
      item = resolved(std::move(item));
    }
  }
  return value;
}

}  // namespace

const Json& openapi() {
  static const Json kDocument = [] {
    Json document = from_yaml(YAML::Load(kApiYaml));
    document.erase("x-anchors");
    document["info"]["version"] = COHORT_VERSION;
    return document;
  }();
  return kDocument;
}

const Json& resolved_openapi() {
  static const Json kDocument = resolved(openapi());
  return kDocument;
}

const Json& variant_name(const Json& schema, const Json& variant) {
  const std::string field = schema.at("discriminator").at("propertyName");
  return variant.at("properties").at(field).at("const");
}

}  // namespace cohort::server
