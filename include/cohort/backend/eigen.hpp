// The portable backend: Eigen does the matrix products, in float or double.
#pragma once

#include "cohort/backend/serial.hpp"

namespace cohort {

struct EigenBackend : Serial {};

}  // namespace cohort
