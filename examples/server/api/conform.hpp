// Checks a request against the part of JSON Schema that the description uses.
#pragma once

#include "api/description.hpp"

namespace cohort::server {

/// Refuses a value that does not fit, with what would. Otherwise it leaves the value ready to be
/// read: optional fields that are null or absent have their defaults or are gone, and a string that
/// holds JSON is replaced by its value.
void conform(Json& value, const Json& schema, std::string_view name);

}  // namespace cohort::server
