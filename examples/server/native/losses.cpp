#include "native/losses.hpp"

#include "cohort/loss/clipped.hpp"
#include "cohort/loss/kl.hpp"
#include "cohort/loss/weighted.hpp"

namespace cohort::server::native {
namespace {

/// For each datum, a value for each label. Empty if `inputs` lacks the key.
std::vector<std::vector<double>> read_column(const TrainingBatch& batch, const Json& inputs,
                                             const char* key) {
  std::vector<std::vector<double>> column;
  if (!inputs.contains(key)) {
    return column;
  }
  require(inputs[key].size() == batch.sequences().size(), key, " has ", inputs[key].size(),
          " entries, but there are ", batch.sequences().size(), " sequences");
  for (std::size_t s = 0; s < batch.sequences().size(); ++s) {
    const TrainingBatch::Sequence& sequence = batch.sequences()[s];
    if (sequence.datum < 0) {
      continue;
    }
    const Json& given = inputs[key][s];
    const bool by_label = given.size() == sequence.labels.size();
    const bool by_position = std::ssize(given) >= sequence.begin + sequence.length;
    require(by_label || by_position || given.size() == 1, key, "[", s, "] has ", given.size(),
            " numbers, but its sequence has ", sequence.labels.size(), " labels among ",
            sequence.length, " tokens");
    column.emplace_back();
    for (Index i = 0; i < std::ssize(sequence.labels); ++i) {
      const Index at = by_label ? i : by_position ? sequence.begin + sequence.labels[i] : 0;
      const double value = given.is_array() ? given[at] : given;
      require(std::abs(value) <= 1e30, key, "[", s, "] has ", value, ", which is too large");
      column.back().push_back(value);
    }
  }
  return column;
}

}  // namespace

template <class L>
void Objective::use(const L& policy, Mean mean) {
  policy.check();
  policy_ = policy;
  mean_ = mean;
}

Objective::Objective(const Json& settings)
    : name_(settings.at("loss_cls")),
      fixed_length_(settings.value("max_completion_length", 0.0)),
      beta_(settings.value("beta", 0.0)) {
  if (name_ == "CrossEntropyLoss") {
    mean_ = settings.at("reduction") == "sum" ? Mean::none : Mean::tokens;
    return;
  }
  const double low = settings.at("epsilon");
  const double high = settings.value("epsilon_high", low);
  if (name_ == "GSPOLoss") {
    use(Gspo{low, high}, Mean::rows);
  } else if (name_ == "SAPOLoss") {
    use(Sapo{settings.at("tau_pos"), settings.at("tau_neg")}, Mean::rows);
  } else if (name_ == "CISPOLoss") {
    use(Cispo{.high = high}, Mean::tokens);
  } else if (name_ == "DRGRPOLoss") {
    use(ClippedPolicy{low, high}, Mean::fixed_length);
  } else {
    const bool by_token =
        name_ == "BNPOLoss" || settings.value("loss_agg_mode", "") == "token-mean";
    use(ClippedPolicy{low, high}, by_token ? Mean::tokens : Mean::rows);
  }
}

DatumLoss Objective::of(const TrainingBatch& batch, const Json& inputs) const {
  for (const char* key : {"advantages", "old_logps", "ref_logps"}) {
    require(policy_ || !inputs.contains(key), name_, " takes no ", key,
            "; call set_loss with a policy loss, such as GRPOLoss");
  }
  require(!policy_ || inputs.contains("advantages"), name_, " needs advantages");
  require(beta_ == 0 || inputs.contains("ref_logps"), name_, " with a beta needs ref_logps");
  std::vector<TrainingBatch::Sequence> scored = batch.sequences();
  const auto rows = static_cast<double>(scored.size());
  std::erase_if(scored, [](const auto& sequence) { return sequence.datum < 0; });
  const double divisor = mean_ == Mean::none     ? 1
                         : mean_ == Mean::tokens ? static_cast<double>(batch.labels())
                         : mean_ == Mean::rows   ? rows
                                                 : rows * fixed_length_;

  return [self = *this, scored, divisor, advantages = read_column(batch, inputs, "advantages"),
          old = read_column(batch, inputs, "old_logps"),
          reference = read_column(batch, inputs, "ref_logps")](
             Index datum, View<const float> logprobs, View<float> slopes) {
    const TrainingBatch::Sequence& sequence = scored[datum];
    const Index count = std::ssize(sequence.labels);
    const auto log_ratio = [&](Index i) {
      return old.empty() ? 0 : logprobs[sequence.cell(i)] - old[datum][i];
    };
    double mean_log_ratio = 0;
    for (Index i = 0; i < count; ++i) {
      mean_log_ratio += log_ratio(i) / static_cast<double>(count);
    }
    const double weight = 1 / divisor / static_cast<double>(self.mean_ == Mean::rows ? count : 1);
    double sum = 0;
    for (Index i = 0; i < count; ++i) {
      const double logprob = logprobs[sequence.cell(i)];
      TokenLoss<double> token{-logprob, -1};
      if (self.policy_) {
        token = self.policy_({logprob, log_ratio(i), advantages[datum][i], mean_log_ratio});
      }
      if (self.beta_ > 0) {
        const TokenLoss<double> kl = kl_estimate(KlEstimator::k3, logprob - reference[datum][i]);
        token.value += self.beta_ * kl.value;
        token.slope += self.beta_ * kl.slope;
      }
      require(std::abs(token.value) + std::abs(token.slope) <= 1e38, "the loss is not finite");
      slopes[sequence.cell(i)] = static_cast<float>(weight * token.slope);
      sum += weight * token.value;
    }
    return sum;
  };
}

}  // namespace cohort::server::native
