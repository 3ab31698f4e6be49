// The conformance kit, whose run on Serial is compiled once, in reference.cpp.
#pragma once

#include <vector>

#include "cohort/backend/conformance.hpp"

namespace cohort::detail {

extern template std::vector<Observation> observe_ops<float>(Serial&);

}  // namespace cohort::detail
