#include "cohort/backend/serial.hpp"
#include "engine_on.hpp"

#if defined(COHORT_WITH_EIGEN)
#include "cohort/backend/eigen.hpp"
#endif

namespace cohort::cli {

std::unique_ptr<Engine> make_serial_engine(const EngineOptions& options) {
  return std::make_unique<EngineOn<Serial>>(Serial(), "serial", options);
}

std::unique_ptr<Engine> make_eigen_engine([[maybe_unused]] const EngineOptions& options) {
#if defined(COHORT_WITH_EIGEN)
  return std::make_unique<EngineOn<EigenBackend>>(EigenBackend(), "eigen", options);
#else
  throw InputError("this program was built without Eigen; install it and build again");
#endif
}

}  // namespace cohort::cli
