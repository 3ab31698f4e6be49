// cohort::compiled: the parser and the evaluator of chat templates.
#include "cohort/text/jinja/definitions.hpp"
