#include "tinker/arguments.hpp"

namespace cohort::server {
namespace {

constexpr std::string_view kScheme = "tinker://";

}  // namespace

std::string tinker_path(const CheckpointId& id) {
  return concat(kScheme, id.text());
}

CheckpointId parse_tinker_path(const std::string& path) {
  return parse_checkpoint_id(path, {kScheme});
}

std::optional<double> read_lifetime(const Json& body) {
  constexpr Index kTenYears = Index{3653} * 86400;
  if (find_field(body, "ttl_seconds", "the request") == nullptr) {
    return std::nullopt;
  }
  const auto seconds = argument<Index>(body, "ttl_seconds");
  require(seconds >= 1 && seconds <= kTenYears, "ttl_seconds is ", seconds,
          "; it must be 1 second to 10 years");
  return static_cast<double>(seconds);
}

Json read_metadata(const Json& body) {
  Json metadata = argument<Json>(body, "user_metadata", Json());
  require(metadata.is_null() || metadata.is_object(), "user_metadata must be an object");
  for (Json& value : metadata) {
    value = value.is_string() ? value : Json(value.dump());
  }
  return metadata;
}

}  // namespace cohort::server
