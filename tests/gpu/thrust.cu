// The section of test-gpu for Thrust on CUDA. It shares no kernel with the others, so it can be
// compiled beside them.
#include "cohort/backend/thrust.hpp"
#include "gpu/sections.hpp"

namespace cohort::test {

void thrust_section(Verdict& verdict, const std::string&) {
  using ThrustCuda = Thrust<thrust::cuda::tag>;
  static_assert(std::is_same_v<Thrust<>, ThrustCuda> && std::is_same_v<ThrustCuda::space, Device>);
  ThrustCuda backend;
  expect_passed(verdict, check_conformance(backend));
#if defined(COHORT_TRAIN_ON_THRUST)  // which compiles the whole model a second time
  expect_learning(verdict, backend, ModelMode::fp32);
#else
  std::puts("skipped: training on Thrust, which tests/gpu/run does");
#endif
}

}  // namespace cohort::test
