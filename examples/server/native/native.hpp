// The native API, which speaks Twinkle's protocol. Every call waits for its result.
#pragma once

#include "api/api.hpp"

namespace cohort::server::native {

void add_routes(Api&);

// Its parts.
void add_model_routes(Api&);
void add_sampler_routes(Api&);
void add_object_routes(Api&);

}  // namespace cohort::server::native
