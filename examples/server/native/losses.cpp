#include "native/losses.hpp"

#include "cohort/loss/supervised.hpp"
#include "cohort/loss/weighted.hpp"

namespace cohort::server::native {
namespace {

/// A value for each of the log-probs of sequence `s`. Empty if `inputs` lacks the key.
std::vector<double> read_cells(const TrainingBatch& batch, std::size_t s, const Json& inputs,
                               const char* key) {
  if (!inputs.contains(key)) {
    return {};
  }
  require(inputs[key].size() == batch.sequences().size(), key, " has ", inputs[key].size(),
          " entries, but there are ", batch.sequences().size(), " sequences");
  const TrainingBatch::Sequence& sequence = batch.sequences()[s];
  const Json& given = inputs[key][s];
  const bool by_label = given.size() == sequence.labels.size();
  const bool by_position = std::ssize(given) >= sequence.begin + sequence.length;
  require(by_label || by_position || given.size() == 1, key, "[", s, "] has ", given.size(),
          " numbers, but its sequence has ", sequence.labels.size(), " labels among ",
          sequence.length, " tokens");
  std::vector<double> cells(batch.data()[sequence.datum].cells());
  for (Index i = 0; i < std::ssize(sequence.labels); ++i) {
    const Index at = by_label ? i : by_position ? sequence.begin + sequence.labels[i] : 0;
    const double value = given.is_array() ? given[at] : given;
    require(std::abs(value) <= 1e30, key, "[", s, "] has ", value, ", which is too large");
    cells[sequence.cell(i)] = value;
  }
  return cells;
}

std::pair<AnyLoss, Aggregation> translate(const std::string& name, const Json& settings) {
  if (name == "CrossEntropyLoss") {
    return {Sft{},
            settings.at("reduction") == "sum" ? Aggregation::token_sum : Aggregation::token_mean};
  }
  const double low = settings.at("epsilon");
  const double high = settings.value("epsilon_high", low);
  if (name == "GSPOLoss") {
    return {Gspo{low, high}, Aggregation::seq_mean_token_mean};
  }
  if (name == "SAPOLoss") {
    return {Sapo{settings.at("tau_pos"), settings.at("tau_neg")}, Aggregation::seq_mean_token_mean};
  }
  if (name == "CISPOLoss") {
    return {Cispo{.high = high}, Aggregation::token_mean};
  }
  if (name == "DRGRPOLoss") {
    return {ClippedPolicy{low, high}, Aggregation::seq_mean_token_sum_norm};
  }
  const bool by_token = name == "BNPOLoss" || settings.value("loss_agg_mode", "") == "token-mean";
  return {ClippedPolicy{low, high},
          by_token ? Aggregation::token_mean : Aggregation::seq_mean_token_mean};
}

}  // namespace

Objective::Objective(const Json& settings)
    : name_(settings.at("loss_cls")),
      options_{.max_length = settings.value("max_completion_length", Index{0}),
               .kl = {.coefficient = settings.value("beta", 0.0), .estimator = KlEstimator::k3}} {
  std::tie(loss_, options_.aggregation) = translate(name_, settings);
}

std::vector<RowLoss> Objective::of(const TrainingBatch& batch, const Json& inputs) const {
  const bool policy = loss_.traits().uses_advantages;
  for (const char* key : {"advantages", "old_logps", "ref_logps"}) {
    require(policy || !inputs.contains(key), name_, " takes no ", key,
            "; call set_loss with a policy loss, such as GRPOLoss");
  }
  require(!policy || inputs.contains("advantages"), name_, " needs advantages");
  require(options_.kl.coefficient == 0 || inputs.contains("ref_logps"), name_,
          " with a beta needs ref_logps");
  LossOptions options = options_;
  options.denominators = {batch.labels(), std::ssize(batch.sequences())};
  std::vector<RowLoss> losses;
  for (std::size_t s = 0; s < batch.sequences().size(); ++s) {
    if (const Index datum = batch.sequences()[s].datum; datum >= 0) {
      losses.push_back({.loss = loss_,
                        .options = options,
                        .old_logprobs = read_cells(batch, s, inputs, "old_logps"),
                        .reference_logprobs = read_cells(batch, s, inputs, "ref_logps"),
                        .advantages = read_cells(batch, s, inputs, "advantages")});
      for (const Token target : batch.data()[datum].targets) {
        losses.back().mask.push_back(target >= 0 ? 1 : 0);
      }
    }
  }
  return losses;
}

}  // namespace cohort::server::native
