// Defines the code of the Cpu backend. With COHORT_COMPILED, only cohort::compiled includes this.
#pragma once

#include "cohort/backend/cpu/attention.hpp"
#include "cohort/backend/cpu/attention_backward.hpp"
#include "cohort/backend/cpu/code.hpp"
#include "cohort/backend/cpu/kernel_sets.hpp"
#include "cohort/backend/cpu/matmul.hpp"
#include "cohort/backend/cpu/pages.hpp"
#include "cohort/backend/cpu/project.hpp"
#include "cohort/backend/cpu/recurrent.hpp"

namespace cohort::detail {

template <class Unused>
const KernelTable& CpuCode<Unused>::kernels(InstructionSet set) {
  return kernels_for(set);
}

template <class Unused>
void CpuCode<Unused>::run(Tuned tuned, TunedOp op) {
  std::visit([tuned](const auto* own) { run_tuned(tuned, *own); }, op);
}

template <class Unused>
void CpuCode<Unused>::for_each(Workers& workers, Index n, BusyLoop loop) {
  std::visit([&](const auto* f) { workers.for_each(n, *f); }, loop);
}

}  // namespace cohort::detail
