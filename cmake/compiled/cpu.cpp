// The kernels and tuned ops of the Cpu backend, which cpu.hpp only declares under COHORT_COMPILED.
#include "cohort/backend/cpu/definitions.hpp"

template struct cohort::detail::CpuCode<>;
