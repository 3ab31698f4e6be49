// The engine for Cpu, compiled once.
#include "cohort/backend/cpu.hpp"
#include "cohort/engine/local.hpp"

template std::unique_ptr<cohort::Engine> cohort::make_engine(cohort::Cpu,
                                                             const cohort::EngineOptions&);
