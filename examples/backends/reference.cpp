// The slow engines, against which the tuned ones are checked.
#include "backends/backends.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/engine/local.hpp"

#if defined(COHORT_WITH_EIGEN)
#include "cohort/backend/eigen.hpp"
#endif

namespace cohort::examples {

std::unique_ptr<Engine> make_serial_engine(const EngineOptions& options) {
  return make_engine(Serial(), options);
}

std::unique_ptr<Engine> make_eigen_engine([[maybe_unused]] const EngineOptions& options) {
#if defined(COHORT_WITH_EIGEN)
  return make_engine(EigenBackend(), options);
#else
  fail("this program was built without Eigen; install it and build again");
#endif
}

}  // namespace cohort::examples
