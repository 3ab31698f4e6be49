#include <fmt/core.h>

#include "cohort/backend/cpu.hpp"
#include "engine_on.hpp"

namespace cohort::cli {

std::unique_ptr<Engine> make_cpu_engine(const EngineOptions& options) {
  const Cpu cpu({.threads = options.threads});
  return std::make_unique<EngineOn<Cpu>>(
      cpu, fmt::format("cpu ({}, {} threads)", name_of(cpu.instruction_set()), cpu.threads()),
      options);
}

}  // namespace cohort::cli
