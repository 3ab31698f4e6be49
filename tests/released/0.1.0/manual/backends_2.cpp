#include <cstring>

#include "cohort/backend/serial.hpp"
#include "cohort/ops/elementwise.hpp"

struct Faster : cohort::Serial {
  void run(const cohort::ops::Fill<int>& op) {
    if (op.value == 0 && !op.out.empty()) {
      std::memset(op.out.data(), 0, op.out.size() * sizeof(int));
    } else {
      cohort::run_generic(*this, op);
    }
  }
};

// With a mistake in the signature, the generic form would run instead. This catches it.
static_assert(cohort::overrides<Faster, cohort::ops::Fill<int>>);
