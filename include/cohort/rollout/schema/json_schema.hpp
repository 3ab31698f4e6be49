// A JSON schema, which says whether a value fits it.
#pragma once

#include "cohort/rollout/schema/interface.hpp"

#if !defined(COHORT_COMPILED)
#include "cohort/rollout/schema/definitions.hpp"
#endif
