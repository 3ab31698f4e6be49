// Expands api.yaml, which is compiled into the program, to OpenAPI 3.1.
#pragma once

#include "service/common.hpp"

namespace cohort::server {

/// Beside OpenAPI's own fields, an operation has `x-name` and `x-pattern`, its name in api.yaml and
/// its route's pattern, and perhaps `x-client`, `x-handle` and `x-free`.
const Json& openapi();

/// The schema that a `$ref` names, or the schema itself.
const Json& resolve(const Json& schema);

}  // namespace cohort::server
