#include <cstdio>
#include <cstring>

#include "cohort/backend/conformance.hpp"

struct Mine {
  using space = cohort::Host;

  cohort::Allocation allocate(std::size_t bytes) { return cohort::Allocation::host(bytes); }

  void copy(void* to, const void* from, std::size_t bytes, cohort::Direction) {
    std::memcpy(to, from, bytes);
  }

  template <class F>
  void for_each(cohort::Index n, F f) {
    for (cohort::Index i = 0; i < n; ++i) {
      f(i);
    }
  }
};
static_assert(cohort::Backend<Mine>);  // if this fails, the compiler names the missing member

int main() {
  Mine mine;
  const cohort::ConformanceReport report = cohort::check_conformance(mine);
  std::puts(report.summary().c_str());
  return report.passed() ? 0 : 1;
}
