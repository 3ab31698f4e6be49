// cohort::compiled: JSON schemas, for the `json` reward. valijson is slow to compile.
#include "cohort/rollout/schema/definitions.hpp"
