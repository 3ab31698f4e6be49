// cohort::compiled: the Trainer, and the functions over files of rows.
#include "cohort/trainer/run/trainer.hpp"

#include "cohort/trainer/run/chat.hpp"
#include "cohort/trainer/run/inference.hpp"
#include "cohort/trainer/run/load.hpp"
