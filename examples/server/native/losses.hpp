// Twinkle's losses, made of the library's.
#pragma once

#include "cohort/loss/token.hpp"
#include "native/batch.hpp"

namespace cohort::server::native {

class Objective {
 public:
  /// From the body of `set_loss`.
  explicit Objective(const Json& settings);

  /// The loss of a batch, which is the sum over its data. `inputs` has `advantages`, `old_logps`
  /// and `ref_logps`: for each sequence one number, one for each label, or one for each position.
  DatumLoss of(const TrainingBatch&, const Json& inputs) const;

  /// What a batch adds to the divisor of the gradient and of the mean loss.
  Index count(const TrainingBatch& batch) const { return mean_ == Mean::none ? batch.labels() : 1; }

  const std::string& name() const { return name_; }

 private:
  enum class Mean { none, tokens, rows, fixed_length };

  template <class L>
  void use(const L& policy, Mean);

  std::string name_;
  std::function<TokenLoss<double>(const PolicyToken<double>&)> policy_;  // none for cross-entropy
  Mean mean_ = Mean::none;
  double fixed_length_;
  double beta_;
};

}  // namespace cohort::server::native
