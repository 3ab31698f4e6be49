// Checks a request against its JSON Schema, with valijson, and fills in its defaults.
#pragma once

#include "api/description.hpp"

namespace cohort::server {

/// Refuses a value that does not fit, with the field at fault and what would fit. Otherwise it
/// leaves the value ready to be read: optional fields that are null or absent have their defaults
/// or are gone, and a string that holds JSON is replaced by its value. `name` is for errors.
using Conform = std::function<void(Json& value, std::string_view name)>;

/// `schema` is a part of `resolved_openapi()`.
Conform conform_to(const Json& schema);

}  // namespace cohort::server
