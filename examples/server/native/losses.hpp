// Twinkle's losses, translated into the library's.
#pragma once

#include "cohort/loss/row_loss.hpp"
#include "native/batch.hpp"

namespace cohort::server::native {

class Objective {
 public:
  /// From the body of `set_loss`.
  explicit Objective(const Json& settings);

  /// The loss of each datum; the batch's is their sum. `inputs` has `advantages`, `old_logps` and
  /// `ref_logps`: for each sequence one number, one for each label, or one for each position.
  std::vector<RowLoss> of(const TrainingBatch&, const Json& inputs) const;

  /// What a batch adds to the divisor of the gradient and of the mean loss.
  Index count(const TrainingBatch& batch) const {
    return options_.aggregation == Aggregation::token_sum ? batch.labels() : 1;
  }

  const std::string& name() const { return name_; }

 private:
  std::string name_;
  AnyLoss loss_;
  LossOptions options_;
};

}  // namespace cohort::server::native
