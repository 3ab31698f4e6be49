// Checks the NEON kernels against the generic ops. It needs no framework, so it cross-compiles.
#include <cstdio>

#include "backend/integer_bits.hpp"
#include "cohort/backend/conformance.hpp"
#include "cohort/backend/cpu.hpp"

int main(int argc, char**) try {
  cohort::Cpu one({.threads = 1});
  cohort::Cpu three({.threads = 3});
  if (one.instruction_set() != cohort::InstructionSet::neon) {
    std::puts("Cpu did not choose NEON");
    return 1;
  }
  if (cohort::test::integer_digest(three) != cohort::test::kIntegerDigest) {
    std::puts("the integer products have other bits than on x86");
    return 1;
  }
  if (argc > 1) {  // any argument asks for only that, on a processor with no dot product
    return cohort::detail::has_neon_dot_product() ? 1 : 0;
  }
  const cohort::ConformanceReport report = cohort::check_conformance(one);
  const bool same =
      cohort::detail::observe_ops<float>(one) == cohort::detail::observe_ops<float>(three);
  std::printf("NEON: %s; 1 and 3 threads %s\n", report.summary().c_str(),
              same ? "agree" : "differ");
  return report.passed() && same ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
