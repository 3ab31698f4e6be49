#include "engine/engine.hpp"

namespace cohort::server {

std::unique_ptr<Engine> make_engine(const std::string& backend, const EngineOptions& options) {
  detail::require(backend == "cpu", "unknown backend '", backend, "'; choose one of: cpu");
  return make_cpu_engine(options);
}

}  // namespace cohort::server
