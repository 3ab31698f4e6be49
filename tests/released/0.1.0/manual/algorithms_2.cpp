#include <vector>

#include "cohort/backend/cpu.hpp"
#include "cohort/loss/clipped.hpp"

cohort::View<const float> forward(const cohort::Batch<float>& batch);
void backward(cohort::View<const float> gradient);

/// If the result has no tokens, nothing took part: skip the optimiser's step.
cohort::LossStats accumulate(cohort::Cpu& cpu,
                             const std::vector<std::vector<cohort::Experience>>& micro_batches) {
  cohort::Denominators step;
  for (const auto& rows : micro_batches) {
    step += cohort::count_denominators(rows);
  }
  cohort::LossStats stats;
  for (const auto& rows : micro_batches) {
    const auto batch = cohort::make_batch(cpu, rows);
    const auto result = cohort::loss(cpu, cohort::ClippedPolicy{.low = 0.2, .high = 0.28},
                                     forward(batch), batch, {.denominators = step});
    backward(result.gradient());
    stats += result.stats();
  }
  return stats;
}
