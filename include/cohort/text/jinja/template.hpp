// A Jinja template, which renders as in transformers' sandbox. docs/templates.md has the subset.
#pragma once

#include "cohort/text/jinja/interface.hpp"

#if !defined(COHORT_COMPILED)
#include "cohort/text/jinja/definitions.hpp"
#endif
