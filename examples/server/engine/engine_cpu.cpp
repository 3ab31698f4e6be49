#include "cohort/backend/cpu.hpp"
#include "engine/engine_on.hpp"

namespace cohort::server {

std::unique_ptr<Engine> make_cpu_engine(const EngineOptions& options) {
  const Cpu cpu({.threads = options.threads});
  const std::string description =
      concat("cpu (", name_of(cpu.instruction_set()), ", ", cpu.threads(), " threads)");
  return std::make_unique<EngineOn<Cpu>>(cpu, description, options);
}

}  // namespace cohort::server
