// The Thrust backend on the OpenMP and C++ systems.
#include <thrust/system/omp/execution_policy.h>

#include "cohort/backend/thrust.hpp"
#include "gpu/checks.hpp"
#include "support/catch.hpp"

namespace cohort::test {

static_assert(std::is_same_v<Thrust<>, Thrust<thrust::omp::tag>>);
static_assert(std::is_same_v<Thrust<thrust::omp::tag>::space, Host>);
static_assert(std::is_same_v<Thrust<thrust::cpp::tag>::space, Host>);

TEST_CASE("the OpenMP and C++ systems pass the conformance kit") {
  Thrust<thrust::omp::tag> open_mp;
  Thrust<thrust::cpp::tag> cpp;
  for (const ConformanceReport& report : {check_conformance(open_mp), check_conformance(cpp)}) {
    INFO(report.summary());
    CHECK(report.passed());
  }
}

TEST_CASE("a training run on the OpenMP system learns, with the bits of Serial") {
  Thrust<thrust::omp::tag> open_mp;
  const Training found = train_on(open_mp, small_config(), 20);
  CHECK(found.rewards.front() < 0.4);
  CHECK(found.rewards.back() > 0.8);
  CHECK(found.logprob_gap == 0);
  CHECK(found.parameters == train_on_serial(small_config(), 20).parameters);
}

}  // namespace cohort::test
