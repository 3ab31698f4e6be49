// The OpenAPI description of the native and OpenAI-style APIs: api.yaml, compiled into the program.
#pragma once

#include "service/common.hpp"

namespace cohort::server {

const Json& openapi();

/// The same, with each `$ref` replaced by the schema that it names.
const Json& resolved_openapi();

/// Which of a `oneOf`'s variants this is: the constant in the field that `schema` discriminates by.
const Json& variant_name(const Json& schema, const Json& variant);

}  // namespace cohort::server
