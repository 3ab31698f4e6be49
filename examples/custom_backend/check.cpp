// Runs the conformance kit on the backend.
#include <cstdio>

#include "cohort/backend/conformance.hpp"
#include "open_mp.hpp"

int main() {
  OpenMp backend;
  const cohort::ConformanceReport report = cohort::check_conformance(backend);
  std::puts(report.summary().c_str());
  return report.passed() ? 0 : 1;
}
