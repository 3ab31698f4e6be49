// The one include for training: the Trainer, on the CPU or on any backend that you include too.
#pragma once

#include <iostream>  // so that a whole program needs no other include

#include "cohort/backend/cpu.hpp"
#include "cohort/trainer/chat.hpp"
#include "cohort/trainer/inference.hpp"
#include "cohort/trainer/load.hpp"
#include "cohort/trainer/trainer.hpp"

// cohort::compiled holds these definitions, with the engine for Cpu. With that target, include
// engine/local.hpp for any other backend.
#if !defined(COHORT_COMPILED)
#include "cohort/engine/local.hpp"
#include "cohort/trainer/run/chat.hpp"
#include "cohort/trainer/run/inference.hpp"
#include "cohort/trainer/run/load.hpp"
#include "cohort/trainer/run/trainer.hpp"
#endif
